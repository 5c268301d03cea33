// W (x * s + t) + b becomes (W s) x + (W t + b). Exact up to reassociation, but only if every tap sees a shifted value:
// padding does not, and neither do the gaps of a transposed convolution.

#include "canonicalize/affine.h"
#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {
namespace {

RewriteResult fold_into_input_channels(const Graph& graph, const Node& conv, const Node& before, ValueId input,
                                       const Affine& affine) {
  const Tensor& weight = *graph.constant(conv.input(1));
  const Shape& shape = weight.type.shape;
  const int64_t taps = strides_of(shape)[1];
  const int64_t outputs_per_group = shape[0] / ops::groups_of(conv.op);
  const std::span<const float> values = weight.values<float>();
  std::vector<double> scaled(values.begin(), values.end());
  std::vector<double> bias = bias_values(graph, conv, shape[0]);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const int64_t output = row / shape[1];
    const int64_t channel = output / outputs_per_group * shape[1] + row % shape[1];
    for (int64_t i = row * taps; i < (row + 1) * taps; ++i) {
      bias[output] += scaled[i] * affine.shift[channel];
      scaled[i] *= affine.scale[channel];
    }
  }
  std::optional<Tensor> new_weight = finite_tensor(shape, scaled);
  std::optional<Tensor> new_bias = finite_tensor({shape[0]}, bias);
  if (!new_weight || !new_bias)
    return decline("with {} folded in, its parameters would not be finite", describe(before));

  Patch patch(graph, conv);
  const std::string& name = graph.value_name(conv.input(1));
  patch.credit(before).rebuild(
      conv, conv.op,
      {input, patch.constant(std::move(*new_weight), name), patch.constant(std::move(*new_bias), name + "/bias")});
  return patch.say("folded the {} before it into Conv", before.op.label());
}

}  // namespace

RewriteResult fold_affine_before(const Graph& graph, const Node& node) {
  const auto* conv = node.op.get_if<ops::Conv>();
  const Node* before = conv != nullptr ? graph.producer(node.input()) : nullptr;
  const std::optional<ValueId> input = before != nullptr ? affine_input(graph, *before) : std::nullopt;
  if (!input) return kNoMatch;
  if (const auto obstacle = obstacle_between(graph, node.input()))
    return decline("{} is not folded in: {}", describe(*before), *obstacle);
  if (conv->window.is_padded()) return decline("{} is not folded in: the convolution pads", describe(*before));
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    if (graph.constant(node.input(slot)) == nullptr) return decline("its parameters are not constants");
  }
  if (graph.encoding(node.input(1))) return decline("{} is not folded in: the weight is quantized", describe(*before));
  const auto affine = as_affine(graph, *before, 1);
  if (const auto* declined = std::get_if<Declined>(&affine))
    return decline("{} is not folded in: {}", describe(*before), declined->reason);
  return fold_into_input_channels(graph, node, *before, *input, std::get<Affine>(affine));
}

}  // namespace npuc::canonical
