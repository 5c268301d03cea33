// HTP merges a Slice of the width into the convolution that reads it. It miscomputes that if the first window starts
// inside a tile and ends in the same one; and, for a strided ConvTranspose, at other starts inside a tile too. A fence
// keeps them apart. Exact.
#include <algorithm>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kWidthAxis = 3;
constexpr int kMostStepsToSlice = 5;

bool is_miscomputed_from(const Graph& graph, const Node& node, int64_t column) {
  const int64_t tile = size_of(graph.type(node.input()).dtype) == 1 ? 8 : 4;  // Columns. Floats are held as fp16.
  if (const auto* deconv = node.op.get_if<ops::ConvTranspose>())
    return column % tile != 0 && std::ranges::max(deconv->window.strides) > 1;
  const ops::Window& window = node.op.get<ops::Conv>().window;
  const Shape& weight = graph.shape(node.input(1));
  if (window.strides[1] > 1 || window.dilations[1] > 1 || weight[2] * weight[3] == 1) return false;
  const int64_t inside = ((column - window.pads_begin[1]) % tile + tile) % tile;
  return inside > 0 && inside + weight[3] <= tile;
}

// Whether the convolution's data starts at a column that HTP miscomputes. The data starts at `column` of `value`, and
// HTP may read it from any tensor that the value is sliced or concatenated from.
bool has_wrong_start(const Graph& graph, const Node& node, ValueId value, int64_t column, int steps) {
  if (column > 0 && is_miscomputed_from(graph, node, column)) return true;
  const Node* producer = graph.producer(value);
  if (producer == nullptr || steps == 0) return false;
  const auto is_wrong = [&](ValueId input) { return has_wrong_start(graph, node, input, column, steps - 1); };
  if (const auto* slice = producer->op.get_if<ops::Slice>()) {
    column = slice->starts[kWidthAxis] + column * slice->steps[kWidthAxis];
    return is_wrong(producer->input());
  }
  const auto* concat = producer->op.get_if<ops::Concat>();
  if (concat == nullptr) return producer->op.is<ops::Clamp>() && is_wrong(producer->input());
  if (concat->axis != kWidthAxis) return std::ranges::any_of(producer->inputs, is_wrong);
  for (const ValueId input : producer->inputs) {
    if (column < graph.shape(input)[kWidthAxis]) return is_wrong(input);
    column -= graph.shape(input)[kWidthAxis];
  }
  return false;
}

RewriteResult rewrite_fence_crop(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Conv>() && !node.op.is<ops::ConvTranspose>()) return kNoMatch;
  const TensorType& type = graph.type(node.input());
  if (type.rank() != 4 || (type.encoding && !moves_exactly(type))) return kNoMatch;
  if (!has_wrong_start(graph, node, node.input(), 0, kMostStepsToSlice)) return kNoMatch;
  Patch patch(graph, node);
  return with_input(patch, node, 0, add_fence(patch, node.input()))
      .say("a Max with the lowest value keeps a convolution apart from the Slice before it");
}

}  // namespace

const Workaround& fence_crop() {
  static constexpr Workaround kWorkaround{
      .name = "fence-crop", .wheel = "2.7.0", .rewrite = rewrite_fence_crop, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
