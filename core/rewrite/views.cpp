#include "core/rewrite/views.h"

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/tensor_views.h"

namespace npuc {

bool is_pure_view(const Graph& graph, const Node& node) {
  const auto* transpose = node.op.get_if<ops::Transpose>();
  if (transpose == nullptr && !node.op.is<ops::Reshape>()) return false;
  const TensorType& from = graph.type(node.input());
  const TensorType& to = graph.type(node.output());
  if (!from.encoding || !to.encoding) return !from.encoding && !to.encoding;
  if (transpose != nullptr) return to.encoding == transposed(*from.encoding, from.shape, transpose->permutation);
  return to.encoding == reshaped(*from.encoding, from.shape, to.shape);
}

RewriteResult merge_views(const Graph& graph, const Node& node) {
  if (!is_pure_view(graph, node)) return kNoMatch;
  const Node* first = graph.producer(node.input());
  if (first == nullptr || first->op.name() != node.op.name() || !is_pure_view(graph, *first)) return kNoMatch;

  Patch patch(graph, node);
  ValueId merged = first->input();
  if (const auto* second = node.op.get_if<ops::Transpose>()) {
    merged = patch.transpose(merged, permuted(first->op.get<ops::Transpose>().permutation, second->permutation));
  } else {
    // A Reshape that changes nothing is left for remove-copies to decide on.
    const Shape& middle = graph.shape(node.input());
    if (middle == graph.shape(merged) || middle == graph.shape(node.output())) return kNoMatch;
    merged = patch.reshape(merged, graph.shape(node.output()));
  }
  if (patch.type(merged) != graph.type(node.output())) return kNoMatch;
  return patch.credit(*first).replace(node.output(), merged);
}

RewriteResult merge_duplicates(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  if (!op.is<ops::Reshape>() && !op.is<ops::Transpose>() && !op.is<ops::Convert>() && !op.is<ops::Cast>() &&
      !op.is<ops::Reinterpret>()) {
    return kNoMatch;
  }
  if (graph.type(node.input()) == graph.type(node.output()) && op.is<ops::Reshape>()) return kNoMatch;
  for (const Use& use : graph.uses(node.input())) {
    const Node& other = graph.node(use.node);
    if (other.id == node.id || other.op.name() != op.name()) continue;
    if (graph.type(other.output()) != graph.type(node.output()) || other.op != op) continue;
    // The older node stays, so that with many duplicates the readers are not moved again and again.
    const auto [kept, dropped] = std::minmax(node.id, other.id);
    return Patch(graph, node).replace(graph.node(dropped).output(), graph.node(kept).output());
  }
  return kNoMatch;
}

RewriteResult fold_constant_view(const Graph& graph, const Node& node) {
  const auto* transpose = node.op.get_if<ops::Transpose>();
  if (transpose == nullptr && !node.op.is<ops::Reshape>()) return kNoMatch;
  const Tensor* constant = graph.constant(node.input());
  const TensorType& wanted = graph.type(node.output());
  if (constant == nullptr || (wanted.encoding && !is_pure_view(graph, node))) return kNoMatch;
  std::optional<Tensor> folded =
      transpose != nullptr ? transposed(*constant, transpose->permutation) : reshaped(*constant, wanted.shape);
  if (!folded) return kNoMatch;

  Patch patch(graph, node);
  const ValueId result = patch.constant(std::move(*folded), graph.value_name(node.input()));
  return patch.type(result) == wanted ? patch.replace(node.output(), result)
                                      : patch.replace_by_encoded(node.output(), result);
}

std::vector<Pass> view_passes() {
  return {
      rewrite_pass("merge-views", merge_views, Pass::Role::kRequired),
      rewrite_pass("merge-duplicates", merge_duplicates, Pass::Role::kRequired),
      rewrite_pass("fold-constant-views", fold_constant_view, Pass::Role::kRequired),
  };
}

}  // namespace npuc
