// PyTorch follows attention's Softmax with Where(IsNaN(p), 0, p). A quantized tensor holds no NaN, so there the test is
// the constant false, and remove-copies drops the Where. Exact. In float the guard stays: a fully masked row is NaN.

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"

namespace npuc::canonical {

RewriteResult remove_nan_guard(const Graph& graph, const Node& node) {
  if (!is_unary(node, ops::Unary::Kind::kIsNan) && !is_unary(node, ops::Unary::Kind::kIsInf)) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  if (!encoding || !encoding->round_trips()) return kNoMatch;
  const TensorType& type = graph.type(node.output());
  Patch patch(graph, node);
  patch.replace(node.output(), patch.constant({type, MutableBuffer(type.bytes()).freeze()}));
  return patch.say("{} of a quantized tensor is always false", node.op.label());
}

}  // namespace npuc::canonical
