// A Transpose that moves only axes of size 1 is a Reshape. Exact. This runs only after the layout is settled, since a
// Reshape would stop the axis sweep from cancelling Transposes.

#include "core/ir/ops/movement.h"
#include "delegate/rewrites.h"

namespace npuc::delegate {

RewriteResult transpose_as_reshape(const Graph& graph, const Node& node) {
  const auto* transpose = node.op.get_if<ops::Transpose>();
  if (transpose == nullptr || !keeps_memory_order(graph.shape(node.input()), transpose->permutation)) return kNoMatch;
  return Patch(graph, node).rebuild(node, ops::Reshape{graph.shape(node.output())}, node.inputs);
}

}  // namespace npuc::delegate
