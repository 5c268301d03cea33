#include "api/compiler/outcome.h"

#include <array>
#include <set>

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

}  // namespace npuc
