// Reshape, Transpose, Reshape that only swaps the two halves of the channel index is ChannelShuffle, which needs no
// Transposes around it in a channels-last graph. Exact.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/shuffle.h"
#include "core/rewrite/views.h"

namespace npuc::canonical {

RewriteResult fuse_channel_shuffle(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Reshape>()) return kNoMatch;
  const Node* transpose = pure_view_behind<ops::Transpose>(graph, node.input());
  const Node* split = transpose != nullptr ? pure_view_behind<ops::Reshape>(graph, transpose->input()) : nullptr;
  if (split == nullptr) return kNoMatch;
  const Shape& shape = graph.shape(split->input());
  const Shape& view = graph.shape(split->output());
  if (shape.size() != 4 || graph.shape(node.output()) != shape || view.size() < 3 || element_count(shape) == 0)
    return kNoMatch;
  if (view[0] != shape[0] || view[1] * view[2] != shape[1]) return kNoMatch;
  if (transpose->op.get<ops::Transpose>().permutation != moving_axis(std::ssize(view), 1, 2)) return kNoMatch;

  Patch patch(graph, *transpose);
  patch.credit(*split).credit(node).rebuild(node, ops::ChannelShuffle{.groups = view[1]}, {split->input()});
  return patch.say("fused ChannelShuffle of {} groups", view[1]);
}

}  // namespace npuc::canonical
