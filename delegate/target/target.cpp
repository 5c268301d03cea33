#include "delegate/target/target.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc {
namespace {

// fp16 belongs to the SoC, not to the arch. An arch stands for its usual SoC. MB is the on-chip memory (VTCM); 0 means
// that Qualcomm has not published it, and leaves the size to its compiler.
// clang-format off
constexpr auto kTargets = std::to_array<Target>({
    // name     arch  fp16  number  MB
    {"v68",      68, false},
    {"SM8350",   68, false,  30,  4},
    {"SM7325",   68, false,  35,  0},
    {"SA8295",   68, true,   39,  8},
    {"QCM6490",  68, false,  93,  2},
    {"QCS6490",  68, false,  93,  2},
    {"v69",      69, true},
    {"SM8450",   69, true,   36,  8},
    {"SM8475",   69, true,   42,  8},
    {"SXR2230P", 69, true,   53,  8},
    {"v73",      73, true},
    {"SM8550",   73, true,   43,  8},
    {"QCS8550",  73, true,   66,  0},
    {"SC8380XP", 73, true,   60,  0},
    {"SC8340XP", 73, true,   60,  0},
    {"SA8255",   73, true,   52,  8},
    {"QCS9100",  73, true,   77,  8},
    {"QCS9075",  73, true,   77,  8},
    {"SSG2115P", 73, false,  46,  2},
    {"SSG2125P", 73, false,  58,  2},
    {"SXR1230P", 73, false,  45,  2},
    {"SM7675",   73, false,  70,  0},
    {"SM8635",   73, false,  68,  0},
    {"SM8735",   73, false,  85,  0},
    {"SM7750",   73, false,  86,  0},
    {"QCM6690",  73, false,  78,  0},
    {"v75",      75, true},
    {"SM8650",   75, true,   57,  8},
    {"QCS8275",  75, true,   82,  0},
    {"QCS8300",  75, true,   82,  0},
    {"SA7255",   75, true,   67,  0},
    {"v79",      79, true},
    {"SM8750",   79, true,   69,  8},
    {"SXR2330P", 79, true,   75,  8},
    {"v81",      81, true},
    {"SM8850",   81, true,   87,  8},
    {"SM8845",   81, true,   97,  8},
    {"SC8480XP", 81, true,   88,  0},
    {"SA8797",   81, true,   72, 16},
    {"SAR2230P", 81, false,  95,  4},
    {"SW6100",   81, false,  96,  4},
    {"v85",      85, true},
    {"SM8975",   85, true,  103,  0},
    {"SM8950",   85, true,  113,  0},
});
// clang-format on

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

}  // namespace

std::span<const Target> all_targets() { return kTargets; }

const Target& find_target(std::string_view name) {
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if (equal_ignoring_case(target.name, name)) return target;
    names.emplace_back(target.name);
  }
  fail_usage("there is no target {} (`npuc targets` lists them){}", quote(name), did_you_mean(name, names));
}

}  // namespace npuc
