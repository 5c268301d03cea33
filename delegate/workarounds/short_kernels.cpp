// HTP silently cuts a convolution's 16-bit weight to 8 bits if the kernel is dilated, or has more than 8 taps for each
// step of its stride. Such a kernel is cut into parts, which become input channels that read shifted copies of the
// data. Exact: each result is still one sum of the same products.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kMostTaps = 8;

// Describes slices of one axis of a rank-4 tensor, each of `size` elements from one of `starts`, and zero beyond the
// tensor's ends. They are concatenated along `channel_axis`, within each of its `groups`.
struct Stack {
  int64_t axis;
  Ints starts;
  int64_t size;
  int64_t channel_axis;
  int64_t groups;

  // The shape in which the stacking is a plain Concat on axis 1.
  Shape grouped(const Shape& shape) const {
    const int64_t outer = (channel_axis == 1 ? shape[0] : 1) * groups;
    return {outer, shape[0] * shape[1] / outer, shape[2], shape[3]};
  }

  Shape result(Shape shape) const {
    shape[channel_axis] *= std::ssize(starts);
    shape[axis] = size;
    return shape;
  }
};

Ints multiples(int64_t count, int64_t step, int64_t first = 0) {
  Ints result;
  for (int64_t index = 0; index < count; ++index) result.push_back(first + index * step);
  return result;
}

Tensor stack_constant(const Tensor& weight, const Stack& stack) {
  const Shape shape = stack.grouped(weight.type.shape);
  const int64_t length = shape[stack.axis];
  const int64_t inner = stack.axis == 2 ? shape[3] : 1;
  const int64_t lines = weight.type.elements() / (shape[0] * length * inner);
  const Ints stored = weight.to_integers();
  const int64_t zero = weight.type.encoding.value_or(Encoding{}).zero_point.at(0);
  Ints stacked;
  for (int64_t group = 0; group < shape[0]; ++group) {
    for (const int64_t start : stack.starts) {
      for (int64_t line = group * lines; line < (group + 1) * lines; ++line) {
        for (int64_t i = start * inner; i < (start + stack.size) * inner; ++i)
          stacked.push_back(i < length * inner ? stored[line * length * inner + i] : zero);
      }
    }
  }
  return Tensor::from_integers({weight.type.dtype, stack.result(weight.type.shape), weight.type.encoding}, stacked);
}

ValueId stack_at_run_time(Patch& patch, ValueId x, const Stack& stack) {
  const TensorType type = patch.type(x);
  const auto add = [&](const Op& op, std::vector<ValueId> inputs) {
    return patch.add(op, std::move(inputs), type.encoding);
  };
  const Shape shape = stack.grouped(type.shape);
  x = patch.reshape(x, shape);
  std::vector<ValueId> parts;
  for (const int64_t start : stack.starts) {
    // A Pad for each part: HTP would merge a shared one with the Slices, into Pads of a form that it miscomputes.
    ops::Pad pad{Ints(4, 0), Ints(4, 0)};
    pad.begin[stack.axis] = std::max<int64_t>(0, -start);
    pad.end[stack.axis] = std::max<int64_t>(0, start + stack.size - shape[stack.axis]);
    ValueId part = pad.begin[stack.axis] + pad.end[stack.axis] > 0 ? add(pad, {x}) : x;
    const int64_t first = std::max<int64_t>(0, start);
    if (patch.type(part).shape[stack.axis] > stack.size)
      part = add(ops::Slice::along(patch.type(part).shape, stack.axis, first, first + stack.size), {part});
    parts.push_back(part);
  }
  return patch.reshape(add(ops::Concat{1}, parts), stack.result(type.shape));
}

// The operands of the new convolution. A constant weight is stacked at compile time, once for each axis.
class StackedOperands {
 public:
  StackedOperands(const Graph& graph, const Node& node)
      : graph_(graph), node_(node), patch_(graph, node), inputs_(node.inputs) {
    if (const Tensor* constant = graph.constant(node.input(1))) weight_ = *constant;
  }

  void stack(const Stack& data, const Stack& weight) {
    inputs_[0] = stack_at_run_time(patch_, inputs_[0], data);
    if (weight_) {
      weight_ = stack_constant(*weight_, weight);
    } else {
      inputs_[1] = stack_at_run_time(patch_, inputs_[1], weight);
    }
  }

  bool is_stacked() const { return inputs_ != node_.inputs; }

  Patch finish(const Op& op) && {
    if (weight_ && is_stacked()) inputs_[1] = patch_.constant(*weight_, graph_.value_name(node_.input(1)));
    patch_.rebuild(node_, op, inputs_)
        .say("the 16-bit kernel of {} is short and dense, with its parts as input channels", op.label());
    return std::move(patch_);
  }

 private:
  const Graph& graph_;
  const Node& node_;
  Patch patch_;
  std::vector<ValueId> inputs_;
  std::optional<Tensor> weight_;
};

RewriteResult shorten(const Graph& graph, const Node& node, ops::Conv conv) {
  const Shape kernel = ops::kernel_size(graph.shape(node.input(1)), false);
  const Shape& output = graph.shape(node.output());
  ops::Window& window = conv.window;
  StackedOperands operands(graph, node);
  const bool is_depthwise = graph.shape(node.input(1))[1] == 1;
  const bool was_dilated = window.is_dilated();
  for (const int64_t axis : {0, 1}) {
    const int64_t stride = window.strides[axis];
    const int64_t dilation = std::exchange(window.dilations[axis], 1);
    // A stride does not always raise the limit on taps for a depthwise kernel, or for one that strides on both axes
    // without tiling the image.
    const bool stride_counts = !is_depthwise && (window.strides[1 - axis] == 1 || kernel == window.strides);
    const int64_t parts =
        dilation > 1 ? kernel[axis] : ceil_div(kernel[axis], kMostTaps * (stride_counts ? stride : 1));
    if (parts == 1) continue;
    const int64_t taps = ceil_div(kernel[axis], parts);
    const Ints starts = multiples(parts, taps * dilation, -window.pads_begin[axis]);
    operands.stack({axis + 2, starts, (output[axis + 2] - 1) * stride + taps, 1, conv.groups},
                   {axis + 2, multiples(parts, taps), taps, 1, 1});
    window.pads_begin[axis] = window.pads_end[axis] = 0;
  }
  if (!was_dilated && !operands.is_stacked()) return kNoMatch;
  return std::move(operands).finish(conv);
}

// A later part of the kernel writes to later output positions, so its copy of the data is shifted by as much.
RewriteResult shorten(const Graph& graph, const Node& node, ops::ConvTranspose conv) {
  if (conv.window.is_dilated()) return kNoMatch;
  const Shape kernel = ops::kernel_size(graph.shape(node.input(1)), false);
  const Shape& input = graph.shape(node.input());
  StackedOperands operands(graph, node);
  for (const int64_t axis : {0, 1}) {
    const int64_t stride = conv.window.strides[axis];
    const int64_t parts = ceil_div(kernel[axis], kMostTaps * stride);
    if (parts == 1) continue;
    const int64_t delay = ceil_div(kernel[axis], parts * stride);
    const int64_t taps = delay * stride;
    operands.stack({axis + 2, multiples(parts, -delay), input[axis + 2] + (parts - 1) * delay, 1, conv.groups},
                   {axis + 2, multiples(parts, taps), taps, 0, conv.groups});
    conv.window.pads_end[axis] += parts * taps - kernel[axis];
  }
  if (!operands.is_stacked()) return kNoMatch;
  return std::move(operands).finish(conv);
}

bool can_be_moved(const TensorType& type) { return type.elements() > 0 && type.encoding && moves_exactly(type); }

bool can_move_weight(const Graph& graph, const Node& node) {
  const TensorType& weight = graph.type(node.input(1));
  if (graph.constant(node.input(1)) == nullptr) return can_be_moved(weight);
  if (weight.elements() == 0 || !weight.encoding) return false;
  const Encoding& encoding = *weight.encoding;
  return encoding.is_per_tensor() ||
         (encoding.is_per_axis() && encoding.is_symmetric() && encoding.axis == ops::weight_axes(node.op, 4).output);
}

RewriteResult rewrite_short_kernels(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Conv>() && !node.op.is<ops::ConvTranspose>()) return kNoMatch;
  const TensorType& weight = graph.type(node.input(1));
  if (weight.rank() != 4 || size_of(weight.dtype) != 2 || graph.type(node.output()).elements() == 0) return kNoMatch;
  if (!can_be_moved(graph.type(node.input())) || !can_move_weight(graph, node)) return kNoMatch;
  if (node.op.is<ops::Conv>()) return shorten(graph, node, node.op.get<ops::Conv>());
  return shorten(graph, node, node.op.get<ops::ConvTranspose>());
}

}  // namespace

const Workaround& short_kernels() {
  static constexpr Workaround kWorkaround{.name = "short-kernels", .wheel = "2.7.0", .rewrite = rewrite_short_kernels};
  return kWorkaround;
}

}  // namespace npuc::workarounds
