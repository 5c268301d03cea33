#include "delegate/target/target.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc {
namespace {

// fp16 belongs to the SoC, not to the arch: two v73 parts lack it. An arch stands for its usual SoC.
// clang-format off
constexpr auto kTargets = std::to_array<Target>({
    {"v68", 68, false}, {"SM8350", 68, false}, {"SA8295", 68, false}, {"QCM6490", 68, false},
    {"v69", 69, true}, {"SM8450", 69, true}, {"SM8475", 69, true}, {"SXR2230P", 69, true},
    {"v73", 73, true}, {"SM8550", 73, true}, {"SA8255", 73, true}, {"QCS9100", 73, true},
    {"SSG2115P", 73, true}, {"SSG2125P", 73, true}, {"SXR1230P", 73, true},
    {"SM7675", 73, false}, {"SM8635", 73, false},
    {"v75", 75, true}, {"SM8650", 75, true},
    {"v79", 79, true}, {"SM8750", 79, true}, {"SXR2330P", 79, true},
    {"v81", 81, true}, {"SM8850", 81, true}, {"SM8845", 81, true}, {"SA8797", 81, true},
    {"SAR2230P", 81, true}, {"SW6100", 81, true},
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
