// HTP has no Slice of bool, so it slices the same bytes as uint8, between two Casts. Exact.

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {

RewriteResult move_bool_as_bytes(const Graph& graph, const Node& node) {
  const TensorType& output = graph.type(node.output());
  if (!node.op.is<ops::Slice>() || output.dtype != DataType::kBool || output.elements() == 0) return kNoMatch;
  Patch patch(graph, node);
  const ValueId bytes = patch.add(node.op, {patch.add(ops::Cast{DataType::kUInt8}, {node.input()})});
  return patch.rebuild(node, ops::Cast{DataType::kBool}, {bytes}).say("a Slice of bool runs on uint8");
}

}  // namespace npuc::delegate
