#include "delegate/target/legality.h"

#include <algorithm>
#include <map>

#include "delegate/target/rule.h"

namespace npuc {
namespace {

// An op that HTP lacks is checked only against the first rule, "op", since meeting the others would not help it.
const std::vector<const Rule*>& rules_for(std::string_view label) {
  static const std::vector<const Rule*> kForMissingOps = {&all_rules().front()};
  static const auto kByLabel = [] {
    std::map<std::string_view, std::vector<const Rule*>> by_label;
    for (const OpSupport& support : supported_ops()) {
      for (const Rule& rule : all_rules()) {
        if (rule.applies_to(support.op)) by_label[support.op].push_back(&rule);
      }
    }
    return by_label;
  }();
  const auto found = kByLabel.find(label);
  return found == kByLabel.end() ? kForMissingOps : found->second;
}

}  // namespace

std::vector<Violation> violations(const Target& target, const Graph& graph, const Node& node) {
  const Candidate candidate(target, graph, node);
  std::vector<Violation> broken;
  for (const Rule* rule : rules_for(candidate.label)) {
    if (Finding found = rule->check(candidate)) {
      broken.push_back({rule->id, rule->requirement, std::move(*found), rule->advice, rule->remedy});
    }
  }
  return broken;
}

bool needs_workaround(const Target& target, const Graph& graph, const Node& node) {
  const std::vector<Violation> broken = violations(target, graph, node);
  const auto has_workaround = [](const Violation& violation) { return violation.remedy == Remedy::kWorkaround; };
  return !broken.empty() && std::ranges::all_of(broken, has_workaround);
}

bool has_only_a_float_kernel(const Graph& graph, const Node& node) {
  const Candidate candidate(all_targets().front(), graph, node);
  const OpSupport* support = find_support(candidate.label);
  return support != nullptr && candidate.is_quantized() && support->max_rank(candidate.arithmetic) == 0 &&
         support->max_rank(Arithmetic::kFloat) > 0;
}

std::string to_string(const Violation& violation) {
  return fmt::format("[{}] {}; found {}. {}.", violation.rule, violation.requirement, violation.found,
                     violation.advice);
}

}  // namespace npuc
