#include "delegate/delegate.h"

#include "core/ir/naming.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "core/support/text.h"
#include "delegate/partitioner.h"
#include "delegate/rewrites.h"
#include "delegate/target/legality.h"

namespace npuc {
namespace {

using enum Pass::Role;

// Only once the layout is settled, since a Reshape would stop the sweep.
RewriteResult transpose_as_reshape(const Graph& graph, const Node& node) {
  const auto* transpose = node.op.get_if<ops::Transpose>();
  if (transpose == nullptr || !keeps_memory_order(graph.shape(node.input()), transpose->permutation)) return kNoMatch;
  return Patch(graph, node).rebuild(node, ops::Reshape{graph.shape(node.output())}, node.inputs);
}

std::vector<Pass> with_views(std::vector<Pass> passes) {
  for (Pass& pass : view_passes()) passes.push_back(std::move(pass));
  return passes;
}

Pass channels_last() { return rewrite_pass("channels-last", delegate::to_channels_last, kRequired); }

// Takes a compacted graph, whose node ids are their positions.
std::vector<Partition> partition(const Graph& graph, const Target& target, Report& report) {
  std::vector<Task> tasks;
  std::vector<std::string> reasons;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    std::vector<std::string> broken;
    for (const Violation& violation : violations(target, graph, node)) {
      broken.push_back(to_string(violation));
      report.push_back({Remark::Kind::kFallback, std::string(violation.rule), node.sources,
                        fmt::format("{} runs on the CPU: {}", node.op.label(), broken.back())});
    }
    Task& task = tasks.emplace_back(Task{broken.empty() ? Device::kNpu : Device::kCpu, {}});
    for (const ValueId input : node.inputs) {
      if (const Node* producer = graph.producer(input)) task.after.push_back(index_of(producer->id));
    }
    reasons.push_back(join(broken, " "));
  }

  std::vector<Partition> partitions;
  for (const Stage& stage : group_into_stages(tasks)) {
    Partition& added = partitions.emplace_back(Partition{stage.device, {}});
    for (const size_t task : stage.tasks) added.nodes.push_back({static_cast<NodeId>(task), std::move(reasons[task])});
  }
  return partitions;
}

}  // namespace

std::vector<Pass> lowering_passes(const Target& target) {
  std::vector<Pass> passes = with_views({rewrite_pass("widen-transposes", delegate::widen_transpose), channels_last()});
  passes.push_back({"cancel-transposes",
                    [target](Graph& graph, Report& /*unused*/) { return delegate::cancel_transposes(graph, target); }});
  passes.push_back(rewrite_pass("transposes-as-reshapes", transpose_as_reshape));
  passes.push_back(rewrite_pass("pad-by-joining", [target](const Graph& graph, const Node& node) {
    return delegate::pad_by_joining(graph, node, target);
  }));
  passes.push_back({"narrow-int64",
                    [target](Graph& graph, Report& /*unused*/) { return delegate::narrow_int64(graph, target); },
                    kRequired});
  return with_views(std::move(passes));
}

LoweredGraph lower(Graph graph, const Target& target, PassRunner& runner, Report& report) {
  runner.run_once(lowering_passes(target), graph);
  name_values(graph);
  std::vector<Partition> partitions = partition(graph, target, report);
  return {std::move(graph), std::move(partitions)};
}

LoweredGraph lower_plainly(Graph graph) {
  Report ignored;
  PassRunner(ignored).run_once(with_views({channels_last()}), graph);
  name_values(graph);
  std::vector<Partition> partitions;
  for (const NodeId id : graph.sorted_nodes()) {
    if (partitions.empty()) partitions.emplace_back();
    partitions[0].nodes.push_back({id, {}});
  }
  return {std::move(graph), std::move(partitions)};
}

}  // namespace npuc
