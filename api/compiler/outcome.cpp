#include "api/compiler/outcome.h"

#include <array>
#include <set>

#include "support/atomic_file.h"
#include "support/text.h"

namespace npuc {

// Most decisions are the same in every graph of a context, and are told once.
std::vector<Decision> to_decisions(const Report& report) {
  constexpr std::array kKinds = {"rewrite", "declined", "repair", "fallback", "warning"};
  std::vector<Decision> decisions;
  std::set<std::pair<Sources, std::string>> told;
  for (const Remark& remark : report) {
    if (!told.emplace(remark.sources, remark.message).second) continue;
    decisions.push_back({kKinds.at(static_cast<size_t>(remark.kind)), remark.topic, remark.sources, remark.message});
  }
  return decisions;
}

void check_output_paths(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  const size_t input_count = inputs.size();
  std::vector<std::string>& taken = inputs;
  for (const std::string& path : outputs) {
    if (path.empty()) continue;
    for (size_t i = 0; i < taken.size(); ++i) {
      if (same_file(path, taken[i]))
        fail_usage("{} is also {}; choose another name", quote(path), i < input_count ? "an input" : "another output");
    }
    taken.push_back(path);
  }
}

}  // namespace npuc
