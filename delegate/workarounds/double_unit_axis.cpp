// GatherND is miscomputed if the last axis that it indexes has one element. The data is joined to itself along that
// axis. Exact: the indices 0 and -1 still pick the same values.
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_double_unit_axis(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::GatherNd>() || !needs_workaround(target, graph, node)) return kNoMatch;
  const TensorType& data = graph.type(node.input());
  const int64_t axis = graph.shape(node.input(1)).back() - 1;
  Patch patch(graph, node);
  return with_input(patch, node, 0, patch.add(ops::Concat{axis}, {node.input(), node.input()}, data.encoding))
      .say("the data of GatherND is doubled along axis {}, which has one element", axis);
}

}  // namespace

const Workaround& double_unit_axis() {
  static constexpr Workaround kWorkaround{
      .name = "double-unit-axis", .wheel = "2.7.0", .rewrite = rewrite_double_unit_axis};
  return kWorkaround;
}

}  // namespace npuc::workarounds
