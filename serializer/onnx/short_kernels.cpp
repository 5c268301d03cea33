#include "serializer/onnx/short_kernels.h"

#include <algorithm>
#include <utility>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "serializer/onnx/provider_forms.h"

namespace npuc::frontend {
namespace {

constexpr int64_t kMostTaps = 8;

// Stretches of one axis of a rank-4 tensor, which read as zero beyond its ends. They are joined along `channel_axis`,
// within each of its `groups`.
struct Stack {
  int64_t axis;
  Ints starts;
  int64_t size;
  int64_t channel_axis;
  int64_t groups;

  // The shape in which that is a Concat on axis 1.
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

ValueId stack_at_run_time(Graph& graph, const Node& node, ValueId x, const Stack& stack) {
  const TensorType type = graph.type(x);
  const auto add = [&](const Op& op, std::vector<ValueId> inputs) {
    return add_helper(graph, node, op, std::move(inputs), type.encoding);
  };
  const auto reshape = [&](ValueId value, const Shape& shape) {
    return graph.shape(value) == shape ? value : add(ops::Reshape{shape}, {value});
  };

  const Shape shape = stack.grouped(type.shape);
  x = reshape(x, shape);
  std::vector<ValueId> parts;
  for (const int64_t start : stack.starts) {
    // A Pad for each part: HTP would merge a shared one with the Slices, into Pads of a form that it miscomputes.
    ops::Pad pad{Ints(4, 0), Ints(4, 0)};
    pad.begin[stack.axis] = std::max<int64_t>(0, -start);
    pad.end[stack.axis] = std::max<int64_t>(0, start + stack.size - shape[stack.axis]);
    ValueId part = pad.begin[stack.axis] + pad.end[stack.axis] > 0 ? add(pad, {x}) : x;
    const int64_t first = std::max<int64_t>(0, start);
    if (graph.shape(part)[stack.axis] > stack.size)
      part = add(ops::Slice::along(graph.shape(part), stack.axis, first, first + stack.size), {part});
    parts.push_back(part);
  }
  return reshape(add(ops::Concat{1}, parts), stack.result(type.shape));
}

void stack_operands(Graph& graph, const Node& node, std::vector<ValueId>& inputs, const Stack& data,
                    const Stack& weight) {
  inputs[0] = stack_at_run_time(graph, node, inputs[0], data);
  const Tensor* constant = graph.constant(inputs[1]);
  inputs[1] = constant == nullptr ? stack_at_run_time(graph, node, inputs[1], weight)
                                  : graph.add_constant(stack_constant(*constant, weight), graph.value_name(inputs[1]));
}

void shorten(Graph& graph, const Node& node, ops::Conv conv) {
  const Shape kernel = ops::kernel_size(graph.shape(node.input(1)), false);
  const Shape output = graph.shape(node.output());
  ops::Window& window = conv.window;
  std::vector<ValueId> inputs = node.inputs;
  const bool is_depthwise = graph.shape(node.input(1))[1] == 1;
  bool is_changed = window.is_dilated();
  for (const int64_t axis : {0, 1}) {
    const int64_t stride = window.strides[axis];
    const int64_t dilation = std::exchange(window.dilations[axis], 1);
    // A stride does not always help a depthwise kernel, or one that strides on both axes without tiling the image.
    const bool stride_counts = !is_depthwise && (window.strides[1 - axis] == 1 || kernel == window.strides);
    const int64_t parts =
        dilation > 1 ? kernel[axis] : ceil_div(kernel[axis], kMostTaps * (stride_counts ? stride : 1));
    if (parts == 1) continue;
    const int64_t taps = ceil_div(kernel[axis], parts);
    const Ints starts = multiples(parts, taps * dilation, -window.pads_begin[axis]);
    stack_operands(graph, node, inputs, {axis + 2, starts, (output[axis + 2] - 1) * stride + taps, 1, conv.groups},
                   {axis + 2, multiples(parts, taps), taps, 1, 1});
    window.pads_begin[axis] = window.pads_end[axis] = 0;
    is_changed = true;
  }
  if (is_changed) rewrite_as(graph, node, conv, inputs);
}

// A later part of the kernel writes later, so its copy of the data is delayed.
void shorten(Graph& graph, const Node& node, ops::ConvTranspose conv) {
  if (conv.window.is_dilated()) return;
  const Shape kernel = ops::kernel_size(graph.shape(node.input(1)), false);
  const Shape input = graph.shape(node.input());
  std::vector<ValueId> inputs = node.inputs;
  for (const int64_t axis : {0, 1}) {
    const int64_t stride = conv.window.strides[axis];
    const int64_t parts = ceil_div(kernel[axis], kMostTaps * stride);
    if (parts == 1) continue;
    const int64_t delay = ceil_div(kernel[axis], parts * stride);
    const int64_t taps = delay * stride;
    stack_operands(graph, node, inputs,
                   {axis + 2, multiples(parts, -delay), input[axis + 2] + (parts - 1) * delay, 1, conv.groups},
                   {axis + 2, multiples(parts, taps), taps, 0, conv.groups});
    conv.window.pads_end[axis] += parts * taps - kernel[axis];
  }
  if (inputs != node.inputs) rewrite_as(graph, node, conv, inputs);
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

}  // namespace

void shorten_16_bit_kernel(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Conv>() && !node.op.is<ops::ConvTranspose>()) return;
  const TensorType& weight = graph.type(node.input(1));
  if (weight.rank() != 4 || size_of(weight.dtype) != 2 || graph.type(node.output()).elements() == 0) return;
  if (!can_be_moved(graph.type(node.input())) || !can_move_weight(graph, node)) return;
  if (node.op.is<ops::Conv>()) {
    shorten(graph, node, node.op.get<ops::Conv>());
  } else {
    shorten(graph, node, node.op.get<ops::ConvTranspose>());
  }
}

}  // namespace npuc::frontend
