#include <algorithm>

#include "api/compiler/compile_report.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

using Group = std::vector<const Decision*>;

// The decisions of one kind by topic, in the order of their first appearance.
std::vector<Group> grouped(const std::vector<Decision>& decisions, std::string_view kind) {
  std::vector<Group> groups;
  for (const Decision& decision : decisions) {
    if (decision.kind != kind) continue;
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const Group& known) { return known[0]->topic == decision.topic; });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(&decision);
  }
  return groups;
}

std::string listing(std::string_view title, const std::vector<Group>& groups, size_t most) {
  std::string text = groups.empty() ? "" : fmt::format("{}:\n", title);
  for (const Group& group : groups) {
    for (size_t i = 0; i < std::min(most, group.size()); ++i) text += decision_line(*group[i]) + "\n";
    if (group.size() > most)
      text += fmt::format("  and {} more of {}; {} lists them\n", group.size() - most, group[0]->topic,
                          spelled::on("verbose"));
  }
  return text;
}

std::string tally(const std::vector<Group>& groups) {
  std::string text = groups.empty() ? "" : "Rewritten:\n";
  for (const Group& group : groups) {
    text += fmt::format("  {:>4} x {:<20}{}{}\n", group.size(), group[0]->topic, decision_line(*group[0]).substr(1),
                        group.size() > 1 ? ", ..." : "");
  }
  return text;
}

std::string verdict(const LoweredGraph& lowered, const std::string& target) {
  int64_t npu_partitions = 0;
  int64_t npu_ops = 0;
  int64_t cpu_ops = 0;
  for (const Partition& partition : lowered.partitions) {
    const bool on_npu = partition.device == Device::kNpu;
    npu_partitions += on_npu ? 1 : 0;
    (on_npu ? npu_ops : cpu_ops) += std::ssize(partition.nodes);
  }
  return fmt::format("{} in {} for {}, {} on the CPU\n", count_of(npu_ops, "op"),
                     count_of(npu_partitions, "NPU partition"), target,
                     cpu_ops == 0 ? "none" : count_of(cpu_ops, "op"));
}

}  // namespace

std::string decision_line(const Decision& decision) {
  return fmt::format("  {}{}{}", quote_list(decision.sources, 2), decision.sources.empty() ? "" : ": ",
                     printable(decision.message));
}

std::string decisions_text(const std::vector<Decision>& decisions, bool verbose) {
  const size_t most = verbose ? decisions.size() : 10;
  std::string text = verbose ? listing("Rewritten", grouped(decisions, "rewrite"), most) +
                                   listing("Not rewritten", grouped(decisions, "declined"), most)
                             : tally(grouped(decisions, "rewrite"));
  text += listing("Repaired", grouped(decisions, "repair"), most);
  text += listing("Mended", grouped(decisions, "mend"), most);
  text += listing("On the CPU", grouped(decisions, "fallback"), most);
  text += listing("Warnings", grouped(decisions, "warning"), most);
  return text;
}

std::string compile_report_text(const Program& program, const std::vector<Decision>& decisions, bool verbose) {
  std::string text = decisions_text(decisions, verbose);
  for (const auto& [lowered, shipped] : program.entries) {
    text += (program.entries.size() > 1 ? printable(lowered.graph.name) + ": " : "") + verdict(lowered, program.target);
  }
  return text;
}

}  // namespace npuc
