// Folds the Transpose of Transpose, Flatten, FullyConnected into the weight. The Transpose only changes the order of
// the summed products, so the weight's columns are permuted once instead of the data each time. Exact up to
// reassociation.

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/views.h"
#include "delegate/rewrites.h"

namespace npuc::delegate {

bool flattens_into_linear(const Graph& graph, const Node& node) {
  const Node* linear =
      node.op.is<ops::Reshape>() && is_pure_view(graph, node) ? graph.sole_reader(node.output()) : nullptr;
  if (linear == nullptr || !linear->op.is<ops::FullyConnected>() || linear->input() != node.output()) return false;
  const Tensor* weight = graph.constant(linear->input(1));
  if (weight == nullptr || graph.encoding(node.input()).value_or(Encoding{}).axis) return false;
  const std::optional<Encoding>& encoding = weight->type.encoding;
  if (encoding && (encoding->is_per_block() || encoding->axis == 1)) return false;
  const Shape& shape = graph.shape(node.input());
  return shape.size() > 2 && element_count(std::span(shape).subspan(1)) == weight->type.shape[1];
}

RewriteResult fold_transpose_into_linear(const Graph& graph, const Node& node) {
  const Node* transpose =
      flattens_into_linear(graph, node) ? pure_view_behind<ops::Transpose>(graph, node.input()) : nullptr;
  if (transpose == nullptr) return kNoMatch;
  const Ints& permutation = transpose->op.get<ops::Transpose>().permutation;
  if (permutation[0] != 0) return kNoMatch;

  const Node& linear = *graph.sole_reader(node.output());
  const Shape& matrix = graph.shape(linear.input(1));
  Shape unflattened = graph.shape(node.input());
  unflattened[0] = matrix[0];
  Patch patch(graph, linear);
  std::vector<ValueId> inputs = linear.inputs;
  inputs[0] = patch.reshape(transpose->input(), graph.shape(node.output()));
  inputs[1] = patch.reshape(patch.transpose(patch.reshape(inputs[1], unflattened), inverse(permutation)), matrix);
  return patch.credit(node).rebuild(linear, linear.op, std::move(inputs));
}

}  // namespace npuc::delegate
