// (W x + b) * s + t becomes (s W) x + (s b + t), for a scalar or per-channel Mul, Add, Sub, Div or BatchNorm after a
// weighted op. Exact up to reassociation. A quantized weight keeps its integers, and takes s into its scales.

#include <algorithm>

#include "canonicalize/affine.h"
#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {
namespace {

std::optional<Tensor> scaled_values(const Op& op, const Tensor& weight, const std::vector<double>& scale) {
  const Shape& shape = weight.type.shape;
  const int64_t axis = ops::weight_axes(op, weight.type.rank()).output;
  const int64_t run = strides_of(shape)[axis];
  const int64_t per_group = weight.type.elements() / (op.is<ops::ConvTranspose>() ? ops::groups_of(op) : 1);
  const std::span<const float> values = weight.values<float>();
  std::vector<double> scaled(values.begin(), values.end());
  for (int64_t start = 0; start < std::ssize(scaled); start += run) {
    const double factor = scale[start / per_group * shape[axis] + start / run % shape[axis]];
    for (int64_t i = start; i < start + run; ++i) scaled[i] *= factor;
  }
  return finite_tensor(shape, scaled);
}

std::optional<Tensor> scaled_encoding(const Op& op, const Tensor& weight, Encoding encoding,
                                      const std::vector<double>& scale) {
  const int64_t axis = ops::weight_axes(op, weight.type.rank()).output;
  const bool is_uniform = std::equal(scale.begin() + 1, scale.end(), scale.begin());
  if (encoding.expansion) return std::nullopt;
  if (!is_uniform) {
    if (std::ssize(scale) != weight.type.shape[axis] || !encoding.is_symmetric()) return std::nullopt;
    if (encoding.is_per_tensor()) {
      encoding.axis = axis;
      encoding.scale = std::vector<float>(scale.size(), encoding.scale[0]);
      encoding.zero_point = std::vector<int32_t>(scale.size(), encoding.zero_point[0]);
    }
    if (!encoding.is_per_axis() || encoding.axis != axis) return std::nullopt;
  }
  for (size_t i = 0; i < encoding.scale.size(); ++i)
    encoding.scale[i] = static_cast<float>(encoding.scale[i] * scale[is_uniform ? 0 : i]);
  if (!encoding.round_trips()) return std::nullopt;
  return Tensor{weight.type.encoded_as(encoding), weight.data};
}

// The addend, if it can be the op's whole bias. It then stays as the model stores it, so that a quantized one needs no
// repair.
std::optional<ValueId> whole_bias(const Graph& graph, const Node& node, const Node& weighted, int64_t channels) {
  if (!is_binary(node, ops::Binary::Kind::kAdd) || weighted.inputs.size() > 2) return std::nullopt;
  const ValueId addend = node.input(node.input(0) == weighted.output() ? 1 : 0);
  return graph.type(addend).elements() == channels ? std::optional(addend) : std::nullopt;
}

RewriteResult fold_into_output_channels(const Graph& graph, const Node& node, const Node& weighted,
                                        const Affine& affine) {
  Patch patch(graph, weighted);
  std::vector<ValueId> inputs = {weighted.input(0), weighted.input(1)};
  if (affine.scales()) {
    const Tensor* weight = graph.constant(inputs[1]);
    if (weight == nullptr) return decline("the weight of {} is not a constant", describe(weighted));
    const std::optional<Encoding>& encoding = weight->type.encoding;
    std::optional<Tensor> scaled = encoding ? scaled_encoding(weighted.op, *weight, *encoding, affine.scale)
                                            : scaled_values(weighted.op, *weight, affine.scale);
    if (!scaled) return decline("the weight of {} cannot hold the factor", describe(weighted));
    inputs[1] = patch.constant(std::move(*scaled), graph.value_name(inputs[1]));
  }

  const int64_t channels = std::ssize(affine.scale);
  std::vector<double> bias = bias_values(graph, weighted, channels);
  for (int64_t channel = 0; channel < channels; ++channel)
    bias[channel] = bias[channel] * affine.scale[channel] + affine.shift[channel];
  std::optional<Tensor> folded = finite_tensor({channels}, bias);
  if (!folded) return decline("the bias would not be finite");
  if (const std::optional<ValueId> addend = whole_bias(graph, node, weighted, channels)) {
    inputs.push_back(patch.reshape(*addend, {channels}));
  } else if (weighted.inputs.size() > 2 || affine.shifts()) {
    inputs.push_back(patch.constant(std::move(*folded), graph.value_name(weighted.input(1)) + "/bias"));
  }
  patch.credit(node).rebuild(node, weighted.op, std::move(inputs));
  return node.sources == weighted.sources ? patch
                                          : patch.say("folded {} into {}", node.op.label(), weighted.op.label());
}

}  // namespace

RewriteResult fold_affine_after(const Graph& graph, const Node& node) {
  const std::optional<ValueId> between = affine_input(graph, node);
  const Node* weighted = between ? graph.producer(*between) : nullptr;
  if (!between || weighted == nullptr || !ops::is_weighted(weighted->op) || graph.type(*between).elements() == 0)
    return kNoMatch;
  if (const auto obstacle = obstacle_between(graph, *between))
    return decline("not folded into {}: {}", describe(*weighted), *obstacle);
  if (!ops::fused_clamp(weighted->op).is_unbounded()) return decline("{} ends in a clamp", describe(*weighted));
  if (weighted->inputs.size() > 2 && graph.constant(weighted->input(2)) == nullptr) {
    return decline("the bias of {} is not a constant", describe(*weighted));
  }
  const auto affine = as_affine(graph, node, ops::channel_axis(weighted->op, graph.type(*between).rank()));
  if (const auto* declined = std::get_if<Declined>(&affine)) return *declined;
  return fold_into_output_channels(graph, node, *weighted, std::get<Affine>(affine));
}

}  // namespace npuc::canonical
