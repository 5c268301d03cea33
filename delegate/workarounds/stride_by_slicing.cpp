// HTP refuses an 8-bit depthwise convolution with most strides. The convolution gets a smaller stride, and a strided
// Slice does the rest. Exact, but it computes results that the Slice drops.
#include <algorithm>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool is_8_bit_depthwise(const Graph& graph, const Node& node) {
  const auto* conv = node.op.get_if<ops::Conv>();
  if (conv == nullptr || conv->window.rank() != 2) return false;
  const TensorType& output = graph.type(node.output());
  const Shape& weight = graph.shape(node.input(1));
  return weight[1] == 1 && weight[0] == conv->groups && size_of(output.dtype) == 1 && output.encoding &&
         moves_exactly(output);
}

RewriteResult rewrite_stride_by_slicing(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_8_bit_depthwise(graph, node)) return kNoMatch;
  ops::Conv conv = node.op.get<ops::Conv>();
  const Shape& weight = graph.shape(node.input(1));
  const Ints strides = conv.window.strides;
  const bool is_narrow = std::min(weight[2], weight[3]) < 3 && conv.groups > 1;
  if (strides == Ints{2, 2} ? !is_narrow : std::ranges::max(strides) <= 2 || strides == Ints{3, 3}) return kNoMatch;

  Ints& kept = conv.window.strides;
  kept[0] = strides[0] % 2 == 0 ? 2 : 1;
  kept[1] = strides[1] % 2 == 0 && kept[0] == 1 ? 2 : 1;
  const ops::Slice rest{Ints(4, 0), {1, 1, strides[0] / kept[0], strides[1] / kept[1]}, graph.shape(node.output())};
  Patch patch(graph, node);
  return patch.rebuild(node, rest, {patch.add(conv, node.inputs, graph.encoding(node.output()))})
      .say("the strides {} of an 8-bit depthwise Conv became {} and a Slice", to_string(strides), to_string(kept));
}

RewriteResult undo_stride_by_slicing(const Graph& graph, const Node& node) {
  const auto* slice = node.op.get_if<ops::Slice>();
  const Node* dense = slice != nullptr ? graph.producer(node.input()) : nullptr;
  if (dense == nullptr || !is_8_bit_depthwise(graph, *dense) || graph.sole_reader(node.input()) == nullptr)
    return kNoMatch;
  if (slice->starts != Ints(4, 0) || std::ranges::min(slice->steps) < 1) return kNoMatch;
  ops::Conv conv = dense->op.get<ops::Conv>();
  for (const int64_t axis : {0, 1}) conv.window.strides[axis] *= slice->steps[axis + 2];
  Patch patch(graph, *dense);
  const ValueId strided = patch.add(conv, dense->inputs, graph.encoding(node.input()));
  if (patch.type(strided) != graph.type(node.output())) return kNoMatch;
  return patch.replace(node.output(), strided);
}

}  // namespace

const Workaround& stride_by_slicing() {
  static constexpr Workaround kWorkaround{.name = "stride-by-slicing",
                                          .wheel = "2.4.0",
                                          .rewrite = rewrite_stride_by_slicing,
                                          .undo = undo_stride_by_slicing};
  return kWorkaround;
}

}  // namespace npuc::workarounds
