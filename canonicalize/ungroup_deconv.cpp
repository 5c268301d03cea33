// HTP refuses or miscomputes a grouped transposed convolution that is 3-D or has per-channel scales. It becomes a dense
// one with a block-diagonal weight. Exact: the rest of the weight is real zeros.
//
// That weight grows with the square of the channels. So a float one of many groups becomes a grouped convolution
// instead, with the kernel flipped and zeros between the inputs. Exact too.

#include <algorithm>

#include "canonicalize/rewrites.h"
#include "canonicalize/spread_weight.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {

namespace {

// The NPU multiplies 32 channels at once, so up to this many groups the zeros of a dense weight cost nothing.
constexpr int64_t kMostDenseGroups = 32;

// Puts stride - 1 zeros after each element of an axis.
ValueId spread_out(Patch& patch, ValueId x, int64_t axis, int64_t stride) {
  if (stride == 1) return x;
  Shape shape = patch.type(x).shape;
  const std::span<const int64_t> sizes = shape;
  const ValueId column =
      patch.reshape(x, {element_count(sizes.first(axis)), shape[axis], 1, element_count(sizes.subspan(axis + 1))});
  const ValueId padded = patch.add(ops::Pad{{0, 0, 0, 0}, {0, 0, stride - 1, 0}}, {column});
  shape[axis] *= stride;
  return patch.reshape(padded, shape);
}

// From [I, O/groups, kernel...] to [O, I/groups, kernel...], with the taps in reverse.
Tensor flipped(const Tensor& weight, int64_t groups) {
  Shape shape = weight.type.shape;
  const int64_t inputs = shape[0] / groups;
  const int64_t outputs = shape[1];
  const int64_t taps = element_count(std::span(shape).subspan(2));
  const std::span<const float> values = weight.values<float>();
  std::vector<float> result(values.size());
  for (int64_t kernel = 0; kernel < shape[0] * outputs; ++kernel) {
    const int64_t input = kernel / outputs;
    const int64_t output = input / inputs * outputs + kernel % outputs;
    std::ranges::reverse_copy(values.subspan(kernel * taps, taps),
                              result.begin() + (output * inputs + input % inputs) * taps);
  }
  shape[0] = groups * outputs;
  shape[1] = inputs;
  return Tensor::of(shape, result);
}

RewriteResult as_convolution(const Graph& graph, const Node& node, const ops::ConvTranspose& deconv) {
  Patch patch(graph, node);
  ops::Conv conv{ops::Window::plain(deconv.window.rank()), deconv.groups, deconv.clamp};
  conv.window.dilations = deconv.window.dilations;
  std::vector<ValueId> inputs = node.inputs;
  for (int64_t axis = 0; axis < deconv.window.rank(); ++axis) {
    const int64_t stride = deconv.window.strides[axis];
    const int64_t reach = deconv.window.extent(axis, graph.shape(node.input(1))[axis + 2]) - 1;
    const int64_t before = reach - deconv.window.pads_begin[axis];
    const int64_t after = reach - deconv.window.pads_end[axis] + deconv.output_padding[axis] - (stride - 1);
    inputs[0] = spread_out(patch, inputs[0], axis + 2, stride);
    if (before < 0 || after < 0) {
      const Shape shape = patch.type(inputs[0]).shape;
      const int64_t begin = std::max<int64_t>(-before, 0);
      const int64_t end = shape[axis + 2] + std::min<int64_t>(after, 0);
      if (begin >= end) return decline("its pads crop all of its input");
      inputs[0] = patch.add(ops::Slice::along(shape, axis + 2, begin, end), {inputs[0]});
    }
    conv.window.pads_begin[axis] = std::max<int64_t>(before, 0);
    conv.window.pads_end[axis] = std::max<int64_t>(after, 0);
  }
  inputs[1] = patch.constant(flipped(*graph.constant(inputs[1]), deconv.groups), graph.value_name(inputs[1]));
  return patch.rebuild(node, conv, std::move(inputs))
      .say("became a convolution of {} groups, with zeros between its inputs", deconv.groups);
}

}  // namespace

RewriteResult ungroup_deconv(const Graph& graph, const Node& node) {
  const auto* deconv = node.op.get_if<ops::ConvTranspose>();
  if (deconv == nullptr) return kNoMatch;
  const std::optional<Encoding>& weight = graph.encoding(node.input(1));
  const bool is_per_channel = weight && weight->is_per_axis() && weight->axis == 1;
  if (deconv->window.rank() < 3 && !(is_per_channel && graph.encoding(node.input()))) return kNoMatch;
  return ungroup_any_deconv(graph, node);
}

RewriteResult ungroup_any_deconv(const Graph& graph, const Node& node) {
  const auto* deconv = node.op.get_if<ops::ConvTranspose>();
  if (deconv == nullptr || deconv->groups == 1) return kNoMatch;
  TensorType type = graph.type(node.input(1));
  const bool is_per_channel = type.encoding && type.encoding->is_per_axis() && type.encoding->axis == 1;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr) return decline("the weight is not a constant");
  const bool is_float = !type.encoding && !graph.encoding(node.input()) && !graph.encoding(node.output());
  if (is_float && deconv->groups > kMostDenseGroups && deconv->window.rank() < 3)
    return as_convolution(graph, node, *deconv);
  if (type.encoding && type.encoding->axis && !is_per_channel)
    return decline("the weight's scales are not by output channel");

  const int64_t inputs_per_group = type.shape[0] / deconv->groups;
  const int64_t outputs_per_group = type.shape[1];
  type.shape[1] *= deconv->groups;
  if (type.encoding && is_per_channel) {
    for (int64_t channel = outputs_per_group; channel < type.shape[1]; ++channel) {
      type.encoding->scale.push_back(type.encoding->scale[channel % outputs_per_group]);
      type.encoding->zero_point.push_back(type.encoding->zero_point[channel % outputs_per_group]);
    }
  }
  const auto place = [&](const Ints& position) {
    int64_t offset = position[0] * type.shape[1] + position[0] / inputs_per_group * outputs_per_group + position[1];
    for (int64_t axis = 2; axis < type.rank(); ++axis) offset = offset * type.shape[axis] + position[axis];
    return offset;
  };
  std::optional<Tensor> dense = spread_weight(*weight, type, place);
  if (!dense) return decline("the weight would grow to {}", to_string(type.shape));

  ops::ConvTranspose op = *deconv;
  op.groups = 1;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.constant(std::move(*dense), graph.value_name(inputs[1]));
  return patch.rebuild(node, op, std::move(inputs))
      .say("its {} groups became one block-diagonal weight, that many times larger", deconv->groups);
}

}  // namespace npuc::canonical
