// MatMul by a constant matrix is FullyConnected. Exact. A Gemm arrives as MatMul, Mul and Add, and fold-affine-after
// takes in the last two, just as it does a MatMul's own Add.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {

namespace {

// Reuses an existing Transpose of the weight, so that the steps of an unrolled loop do not each get a copy.
ValueId transposed_once(const Graph& graph, Patch& patch, ValueId weight, const Shape& matrix) {
  for (const Use use : graph.uses(weight)) {
    const Node& reader = graph.node(use.node);
    const auto* transpose = reader.op.get_if<ops::Transpose>();
    if (transpose == nullptr || transpose->permutation != Ints{1, 0}) continue;
    if (graph.type(reader.output()) == AxisChange::permutation({1, 0}).apply(graph.type(weight)))
      return reader.output();
  }
  return patch.transpose(patch.reshape(weight, matrix), {1, 0});
}

}  // namespace

RewriteResult matmul_to_linear(const Graph& graph, const Node& node) {
  const auto* product = node.op.get_if<ops::MatMul>();
  if (product == nullptr || graph.constant(node.input(1)) == nullptr) return kNoMatch;
  const TensorType& weight = graph.type(node.input(1));
  if (weight.real().dtype != DataType::kFloat32 || weight.elements() == 0) return kNoMatch;
  const Shape matrix(weight.shape.end() - 2, weight.shape.end());
  if (element_count(matrix) != weight.elements()) return decline("the weight is a batch of matrices");

  Patch patch(graph, node);
  ValueId data = node.input(0);
  const int64_t rank = graph.type(data).rank();
  if (product->transpose_a) data = patch.transpose(data, moving_axis(rank, rank - 1, rank - 2));
  const ValueId rows = product->transpose_b ? patch.reshape(node.input(1), matrix)
                                            : transposed_once(graph, patch, node.input(1), matrix);
  const ValueId result = patch.add(ops::FullyConnected{}, {data, rows}, graph.encoding(node.output()));
  return patch.replace(node.output(), patch.reshape(result, graph.shape(node.output()))).say("became FullyConnected");
}

}  // namespace npuc::canonical
