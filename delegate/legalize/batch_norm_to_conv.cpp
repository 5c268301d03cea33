// Qualcomm's compiler requantizes a quantized BatchNorm's folded parameters to 8 bits, and garbles an int32 or float
// bias. So the op becomes a depthwise 1 x 1 convolution. Exact: each channel has a scale of its own, so its one weight
// is held without rounding. The bias stays float until repair_bias() quantizes it.

#include <algorithm>
#include <cmath>

#include "canonicalize/matching.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/weighted.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {
namespace {

using canonical::add_floats;

constexpr double kLargestWeight = 127;
constexpr double kLargestBias = 1 << 30;

}  // namespace

RewriteResult batch_norm_to_conv(const Graph& graph, const Node& node) {
  const auto* norm = node.op.get_if<ops::BatchNorm>();
  if (norm == nullptr) return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(node.input());
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!from || !to || !from->is_per_tensor() || !to->is_per_tensor()) return kNoMatch;
  std::vector<std::vector<float>> parameters;  // Scale, bias, mean and variance.
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    const Tensor* constant = graph.constant(node.input(slot));
    if (constant == nullptr) return decline("input {} is not a constant", slot);
    parameters.push_back(constant->to_floats());
  }

  const Shape& shape = graph.shape(node.input());
  if (shape.size() < 2 || element_count(shape) == 0) return kNoMatch;
  const int64_t channels = shape[1];
  Ints stored;
  std::vector<float> scales;
  std::vector<float> biases;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double gain = parameters[0][channel] / std::sqrt(static_cast<double>(parameters[3][channel]) + norm->epsilon);
    const double bias = parameters[1][channel] - gain * parameters[2][channel];
    // The finest scale at which the bias fits int32.
    const double finest = std::abs(bias) / (from->scale[0] * kLargestBias);
    const double steps = gain == 0 ? 0 : std::min(std::floor(std::abs(gain) / finest), kLargestWeight);
    const double scale =
        gain == 0 ? std::max(finest, to->scale[0] / (from->scale[0] * kLargestWeight)) : std::abs(gain) / steps;
    if (!std::isfinite(bias) || !std::isnormal(static_cast<float>(scale)))
      return decline("channel {} multiplies by {} and adds {}, which no int32 sum holds", channel, gain, bias);
    stored.push_back(static_cast<int64_t>(std::copysign(steps, gain)));
    scales.push_back(static_cast<float>(scale));
    biases.push_back(static_cast<float>(bias));
  }

  Shape image = shape;
  if (shape.size() != 3 && shape.size() != 4)
    image = {shape[0], channels, 1, element_count(std::span(shape).subspan(2))};
  Shape kernel(image.size(), 1);
  kernel[0] = channels;
  const TensorType weight{DataType::kInt8, kernel, Encoding::per_axis(DataType::kInt8, std::move(scales), 0)};
  Patch patch(graph, node);
  const ValueId result =
      patch.add(ops::Conv{ops::Window::plain(std::ssize(image) - 2), channels},
                {patch.reshape(node.input(), image),
                 patch.constant(Tensor::from_integers(weight, stored), graph.value_name(node.input(1))),
                 add_floats(patch, {channels}, biases, graph.value_name(node.input(2)))},
                to);
  return patch.replace(node.output(), patch.reshape(result, shape))
      .say("a quantized BatchNorm became a depthwise convolution");
}

}  // namespace npuc::delegate
