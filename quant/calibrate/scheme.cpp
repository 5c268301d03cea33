#include "quant/calibrate/scheme.h"

#include <algorithm>
#include <array>

#include "core/support/error.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::calibrate {
namespace {

constexpr auto kSchemes = std::to_array<Scheme>({
    {"8a4w", 8, 4},
    {"8a8w", 8, 8},
    {"16a4w", 16, 4},
    {"16a4w-block", 16, 4, true, 69},
    {"16a8w", 16, 8},
    {"16a16w", 16, 16, false, 73},
    kFp16,
    kCpu,
});

}  // namespace

Scheme with_16_bit_activations(const Scheme& scheme) {
  return *std::ranges::find_if(kSchemes, [&](const Scheme& other) {
    return other.activation_bits == 16 && other.weight_bits == scheme.weight_bits &&
           other.blockwise == scheme.blockwise;
  });
}

Scheme find_scheme(const std::string& name, const Target& target) {
  std::vector<std::string> names;
  for (const Scheme& scheme : kSchemes) {
    names.emplace_back(scheme.name);
    if (scheme.name != name) continue;
    require(target.arch >= scheme.first_arch, "{} needs v{} or later, and the target is {}", name, scheme.first_arch,
            target.name);
    require(scheme.rung() != Rung::kFloat16 || target.has_fp16, "the target {} has no fp16", target.name);
    return scheme;
  }
  fail_usage("there is no scheme {}{} (there are {}, and {} for a whole model)", quote(name), did_you_mean(name, names),
             join(names), spelled::word("scheme", "auto"));
}

std::vector<Scheme> wider_schemes(const Scheme& scheme, const Target& target) {
  std::vector<Scheme> result = {scheme};
  for (const Scheme& other : kSchemes) {
    const bool covers = other.activation_bits >= scheme.activation_bits && other.weight_bits >= scheme.weight_bits;
    const bool adds = other.activation_bits > scheme.activation_bits || other.weight_bits > scheme.weight_bits;
    if (covers && adds && !other.blockwise && target.arch >= other.first_arch) result.push_back(other);
  }
  return result;
}

}  // namespace npuc::calibrate
