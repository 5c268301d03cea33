#include "delegate/delegate.h"

#include <string>

#include "core/ir/naming.h"
#include "core/rewrite/views.h"
#include "core/support/text.h"
#include "delegate/partitioner.h"
#include "delegate/rewrites.h"
#include "delegate/target/legality.h"

namespace npuc {

bool place(Graph& graph, const Target& target, Report& report) {
  const size_t known = graph.node_count();
  give_outputs_their_own_values(graph);
  bool changed = graph.node_count() > known;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (!node.cpu_reason.empty()) continue;
    std::vector<std::string> broken;
    for (const Violation& violation : violations(target, graph, node)) {
      broken.push_back(to_string(violation));
      report.push_back({Remark::Kind::kFallback, std::string(violation.rule), node.sources,
                        fmt::format("{} runs on the CPU: {}", node.op.label(), broken.back())});
    }
    graph.pin_to_cpu(id, join(broken, " "));
    changed = changed || !broken.empty();
  }
  return changed;
}

// In a compacted graph, the nodes' ids are their positions.
std::vector<Partition> partition(const Graph& graph) {
  std::vector<Task> tasks;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    Task& task = tasks.emplace_back(Task{node.cpu_reason.empty() ? Device::kNpu : Device::kCpu, {}});
    for (const ValueId input : node.inputs) {
      if (const Node* producer = graph.producer(input)) task.after.push_back(index_of(producer->id));
    }
  }
  std::vector<Partition> partitions;
  for (const Stage& stage : group_into_stages(tasks)) {
    Partition& added = partitions.emplace_back(Partition{stage.device, {}});
    for (const size_t task : stage.tasks) {
      const Node& node = graph.node(static_cast<NodeId>(task));
      added.nodes.push_back({node.id, node.cpu_reason});
    }
  }
  return partitions;
}

LoweredGraph lower_plainly(Graph graph) {
  Report ignored;
  PassRunner runner(ignored);
  runner.run(rewrite_pass("channels-last", delegate::to_channels_last), graph);
  runner.run_once(view_passes(), graph);
  name_values(graph);
  std::vector<Partition> partitions;
  for (const NodeId id : graph.sorted_nodes()) {
    const std::string& reason = graph.node(id).cpu_reason;
    const Device device = reason.empty() ? Device::kNpu : Device::kCpu;
    if (partitions.empty() || partitions.back().device != device) partitions.push_back({device, {}});
    partitions.back().nodes.push_back({id, reason});
  }
  return {std::move(graph), std::move(partitions)};
}

}  // namespace npuc
