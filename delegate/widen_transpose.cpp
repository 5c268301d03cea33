// A model often turns [N,C,W] into [N,W,C] around its 1-D convolutions, which is just what channels-last does to
// [N,C,1,W]. Such a Transpose trades places with the Squeeze or Unsqueeze beside it, so that the two can cancel. Exact.

#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "delegate/rewrites.h"

namespace npuc::delegate {
namespace {

bool adds_unit_height(const Shape& narrow, const Shape& wide) {
  return narrow.size() == 3 && wide == AxisChange::unit_axis(3, 2).apply(narrow, 1);
}

}  // namespace

RewriteResult widen_transpose(const Graph& graph, const Node& node) {
  const Node* first = is_pure_view(graph, node) ? graph.producer(node.input()) : nullptr;
  if (first == nullptr || first->op.name() == node.op.name() || !is_pure_view(graph, *first)) return kNoMatch;
  const Shape& from = graph.shape(first->input());
  const Shape& middle = graph.shape(node.input());
  const Shape& to = graph.shape(node.output());
  if (graph.encoding(node.input()).value_or(Encoding{}).axis) return kNoMatch;

  const Ints to_nhwc = {0, 2, 3, 1};
  if (const auto* after_squeeze = node.op.get_if<ops::Transpose>()) {
    if (!adds_unit_height(middle, from) || after_squeeze->permutation != Ints{0, 2, 1}) return kNoMatch;
    Patch patch(graph, node);
    return patch.replace(node.output(), patch.reshape(patch.transpose(first->input(), to_nhwc), to));
  }
  const Ints& before_unsqueeze = first->op.get<ops::Transpose>().permutation;
  if (!adds_unit_height(middle, to) || before_unsqueeze != Ints{0, 2, 1} || graph.sole_reader(node.input()) == nullptr)
    return kNoMatch;
  Patch patch(graph, *first);
  return patch.replace(node.output(),
                       patch.transpose(patch.reshape(first->input(), permuted(to, to_nhwc)), inverse(to_nhwc)));
}

}  // namespace npuc::delegate
