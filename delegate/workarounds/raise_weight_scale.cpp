// With 16-bit data and a weight of up to 8 bits, an output channel is garbage if its multiplier, input scale x weight
// scale / output scale, is under about 2^-24. Its weights and its bias are rounded to a scale that keeps the multiplier
// above that. That moves each product by less than 2^-7 of an output step.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/workaround.h"
#include "quant/encodings.h"

namespace npuc::workarounds {
namespace {

constexpr double kLeastMultiplier = 0x1p-23;

// Requantizes the tensor to the scales of `to`. It computes in double, since a float has too few digits for int32.
Tensor rounded_to(const Tensor& tensor, const Encoding& from, const Encoding& to) {
  Ints stored = tensor.to_integers();
  for (int64_t i = 0; i < std::ssize(stored); ++i) {
    const size_t index = from.scale_index(tensor.type.shape, i);
    const double ratio = static_cast<double>(from.scale[index]) / to.scale[index];
    const auto steps = static_cast<double>(stored[i] - from.zero_point[index]);
    stored[i] = static_cast<int64_t>(std::nearbyint(steps * ratio)) + to.zero_point[index];
  }
  return Tensor::from_integers(tensor.type.encoded_as(to), stored);
}

RewriteResult rewrite_raise_weight_scale(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const TensorType& data = graph.type(node.input());
  const std::optional<Encoding>& output = graph.encoding(node.output());
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || !weight->type.encoding || !data.encoding || !output) return kNoMatch;
  const Encoding& given = *weight->type.encoding;
  if (output->bits != 16 || given.bits > 8 || given.is_per_block() || !given.round_trips()) return kNoMatch;
  if (!output->is_movable() || !data.encoding->is_movable()) return kNoMatch;

  const auto least = static_cast<float>(kLeastMultiplier * output->scale[0] / data.encoding->scale[0]);
  Encoding raised = given;
  for (float& scale : raised.scale) scale = std::max(scale, least);
  if (raised == given || !raised.round_trips()) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.constant(rounded_to(*weight, given, raised), graph.value_name(inputs[1]));
  if (inputs.size() > 2) {
    const Tensor* bias = graph.constant(inputs[2]);
    const std::optional<Encoding> from = quant::bias_encoding(node.op, data, weight->type);
    const std::optional<Encoding> to = quant::bias_encoding(node.op, data, patch.type(inputs[1]));
    if (bias == nullptr || !from || !to || bias->type.encoding != from) return kNoMatch;
    inputs[2] = patch.constant(rounded_to(*bias, *from, *to), graph.value_name(inputs[2]));
  }
  return patch.rebuild(node, node.op, std::move(inputs))
      .say("weight scales down to {} are too fine for HTP beside this output, and became {}",
           std::ranges::min(given.scale), least);
}

}  // namespace

const Workaround& raise_weight_scale() {
  static constexpr Workaround kWorkaround{.name = "raise-weight-scale",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_raise_weight_scale,
                                          .role = Pass::Role::kOptionalRepair};
  return kWorkaround;
}

}  // namespace npuc::workarounds
