#if defined(__x86_64__)
#include <cpuid.h>
#include <cpuinfo.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "core/support/text.h"
#include "runtime/kernels/simd/microkernels.h"
#include "runtime/kernels/tuned/choose.h"

namespace npuc::kernels {
namespace {

struct InstructionSet {
  std::string name;
  const Microkernels* microkernels;  // Null if this CPU lacks it.
};

#if defined(__x86_64__)
// Debian 12's cpuinfo is older than these instructions.
bool has_avx_vnni() {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]) != 0 && (words[0] & bit_AVXVNNI) != 0;
}
#endif

// Fastest first.
std::vector<InstructionSet> instruction_sets() {
  const Microkernels* avx2 = nullptr;
  const Microkernels* avxvnni = nullptr;
  const Microkernels* avx512 = nullptr;
  const Microkernels* avx512vnni = nullptr;
  const Microkernels* neon = nullptr;
  const Microkernels* neondot = nullptr;
#if defined(__x86_64__)
  cpuinfo_initialize();  // In a sandbox it may fail to read the topology, but it knows the instructions by then.
  if (cpuinfo_has_x86_avx2() && cpuinfo_has_x86_fma3()) {
    static const Microkernels kWithVnni = with_gemms(kAvx2Microkernels, "avxvnni", kAvxVnniGemms);
    avx2 = &kAvx2Microkernels;
    if (has_avx_vnni()) avxvnni = &kWithVnni;
  }
  if (avx2 != nullptr && cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512bw() && cpuinfo_has_x86_avx512dq() &&
      cpuinfo_has_x86_avx512vl()) {
    static const Microkernels kWithVnni = with_gemms(kAvx512Microkernels, "avx512vnni", kAvx512VnniGemms);
    avx512 = &kAvx512Microkernels;
    if (cpuinfo_has_x86_avx512vnni()) avx512vnni = &kWithVnni;
  }
#elif defined(__aarch64__)
  static const Microkernels kWithDot = with_gemms(kNeonMicrokernels, "neondot", kNeonDotGemms);
  neon = &kNeonMicrokernels;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) neondot = &kWithDot;
#endif
  return {{"avx512vnni", avx512vnni},
          {"avx512", avx512},
          {"avxvnni", avxvnni},
          {"avx2", avx2},
          {"neondot", neondot},
          {"neon", neon},
          {"portable", &kPortableMicrokernels}};
}

}  // namespace

Microkernels with_gemms(Microkernels base, const char* name, const GemmTable& gemms) {
  base.name = name;
  for (size_t i = 0; i < gemms.size(); ++i) {
    if (gemms[i].multiply != nullptr) base.gemms[i] = gemms[i];
  }
  return base;
}

const Microkernels* find_microkernels(std::string_view name) {
  if (name == "reference") return nullptr;
  std::vector<std::string> usable = {"auto", "reference"};
  bool is_known = false;
  for (const InstructionSet& set : instruction_sets()) {
    is_known = is_known || name == set.name;
    if (set.microkernels == nullptr) continue;
    if (name == set.name || name == "auto") return set.microkernels;
    usable.push_back(set.name);
  }
  if (is_known) fail_usage("this CPU cannot run the {} kernels; it can run {}", name, join(usable));
  fail_usage("there are no kernels named {}; this CPU can run {}{}", quote(name), join(usable),
             did_you_mean(name, usable));
}

std::string_view name_of(const Host& host) {
  return host.microkernels != nullptr ? host.microkernels->name : "reference";
}

}  // namespace npuc::kernels
