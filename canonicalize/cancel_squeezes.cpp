// Cancels the Squeezes and Unsqueezes that lift-1d adds. The ops between one lifted 1-D op and the next take the axis
// of height 1 too, so that the Squeeze and the Unsqueeze meet. Exact.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/axis_sweep.h"
#include "core/support/text.h"

namespace npuc::canonical {

bool cancel_squeezes(Graph& graph, Report& report) {
  // As many ops take rank 4 as can at no cost, so that the layout's Transposes can later move through them too.
  const SweepOptions options{
      .may_change = [](const Graph& /*unused*/, const Node& node) { return !node.op.is<ops::FullyConnected>(); },
      .prefer_changed = true,
  };
  bool any_lifted = false;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    any_lifted = any_lifted || (node.op.is_layout_bound() && graph.type(node.input()).rank() == 4 &&
                                graph.shape(node.input())[2] == 1);
  }
  if (!any_lifted) return false;

  const AxisChange unsqueeze = AxisChange::unit_axis(3, 2);
  const std::vector<NodeId> nodes = choose_nodes_to_change(graph, unsqueeze, options);
  if (nodes.empty()) return false;
  Sources sources;
  for (const NodeId id : nodes) {
    if (!graph.node(id).sources.empty()) sources.push_back(graph.node(id).sources[0]);
  }
  report.push_back({Remark::Kind::kRewrite, "cancel-squeezes", std::move(sources),
                    fmt::format("{} beside 1-D ones became 2-D too", count_of(std::ssize(nodes), "op"))});
  change_nodes(graph, unsqueeze, nodes);
  return true;
}

}  // namespace npuc::canonical
