// A 16-bit PRelu takes its slopes only along the last axis, so one that has them on another goes between Transposes,
// which the layout often cancels. Exact.

#include <algorithm>

#include "core/ir/ops/elementwise.h"
#include "quant/rewrites.h"

namespace npuc::quant {

RewriteResult move_slope_last(const Graph& graph, const Node& node) {
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || binary->kind != ops::Binary::Kind::kPrelu) return kNoMatch;
  const TensorType& slope = graph.type(node.input(1));
  const int64_t rank = graph.type(node.input(0)).rank();
  if (!slope.encoding || size_of(slope.dtype) != 2 || slope.rank() > rank || slope.elements() <= 1) return kNoMatch;
  const Shape shape = padded_to_rank(slope.shape, rank);
  const int64_t axis = std::find(shape.begin(), shape.end(), slope.elements()) - shape.begin();
  if (axis >= rank - 1) return kNoMatch;

  const Ints permutation = moving_axis(rank, axis, rank - 1);
  Patch patch(graph, node);
  const std::vector<ValueId> inputs = {patch.transpose(node.input(0), permutation),
                                       patch.reshape(node.input(1), {slope.elements()})};
  const ValueId result = patch.add(node.op, inputs, graph.encoding(node.output()));
  return patch.replace(node.output(), patch.transpose(result, inverse(permutation)));
}

}  // namespace npuc::quant
