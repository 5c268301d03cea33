// Exp(x - c) / ReduceSum(Exp(x - c)) becomes Softmax(x), where c is the same along the axis, as a row's maximum is.
// Exact up to rounding. Left unfused, most of the exponentials round to zero in integers.
#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"

namespace npuc::canonical {
namespace {

using Binary = ops::Binary::Kind;

template <class Op>
ValueId behind(const Graph& graph, ValueId value) {
  const Node* node = float_producer(graph, value);
  return node != nullptr && node->op.is<Op>() ? behind<Op>(graph, node->input()) : value;
}

Shape shape_before_broadcast(const Graph& graph, ValueId value, int64_t rank) {
  return padded_to_rank(graph.shape(behind<ops::Expand>(graph, value)), rank);
}

}  // namespace

RewriteResult fuse_softmax(const Graph& graph, const Node& node) {
  const Node* exp =
      is_binary(node, Binary::kDiv) ? float_producer(graph, node.input(), ops::Unary::Kind::kExp) : nullptr;
  if (exp == nullptr || graph.shape(exp->output()) != graph.shape(node.output())) return kNoMatch;
  const int64_t rank = graph.type(node.output()).rank();
  const Node* sum = float_producer(graph, behind<ops::Reshape>(graph, behind<ops::Expand>(graph, node.input(1))));
  const auto* reduce = sum != nullptr ? sum->op.get_if<ops::Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::kSum || reduce->axes.size() != 1 ||
      sum->input() != exp->output() || shape_before_broadcast(graph, node.input(1), rank) != graph.shape(sum->output()))
    return kNoMatch;

  Patch patch(graph, node);
  const int64_t axis = reduce->axes[0];
  ValueId scores = exp->input();
  const Node* shift = float_producer(graph, scores, Binary::kSub);
  if (shift != nullptr && graph.shape(shift->input()) == graph.shape(scores) &&
      shape_before_broadcast(graph, shift->input(1), rank)[axis] == 1) {
    scores = shift->input();
    patch.credit(*shift);
  }
  return patch.credit(*exp)
      .credit(*sum)
      .rebuild(node, ops::Softmax{axis}, {scores})
      .say("fused Softmax from its parts");
}

}  // namespace npuc::canonical
