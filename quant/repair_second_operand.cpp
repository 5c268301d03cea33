// HTP multiplies 16 bits by 16 only from v73 on, and only if the second operand is symmetric. That operand gets an
// encoding that covers its range and that HTP takes, which costs one more rounding.

#include <algorithm>
#include <cmath>

#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// Whether the weight fits int16 once its zero point is subtracted. It then keeps its scale, and so every value.
bool fits_int16_when_centred(const Tensor& weight, const Encoding& encoding) {
  const Ints stored = weight.to_integers();
  for (int64_t i = 0; i < std::ssize(stored); ++i) {
    if (std::abs(stored[i] - encoding.zero_point[encoding.scale_index(weight.type.shape, i)]) > 32767) return false;
  }
  return true;
}

}  // namespace

// Narrows a MatMul's 16-bit second operand to 8 bits before v73, as Qualcomm's compiler would do silently. A constant
// is left alone: rounding it is its quantizer's job.
RewriteResult repair_wide_operand(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::MatMul>() || has_16_bit_weights(target) || graph.constant(node.input(1)) != nullptr)
    return kNoMatch;
  const std::optional<Encoding>& second = graph.encoding(node.input(1));
  if (!is_movable(second) || second->dtype != DataType::kUInt16) return kNoMatch;

  constexpr float kStepsPerStep = 65535.0F / 255;
  const auto zero_point = static_cast<int32_t>(std::lround(static_cast<float>(second->zero_point[0]) / kStepsPerStep));
  const Encoding narrow = Encoding::per_tensor(DataType::kUInt8, second->scale[0] * kStepsPerStep, zero_point);
  Patch patch(graph, node);
  return patch.rebuild(node, node.op, {node.input(0), patch.convert(node.input(1), narrow)})
      .say("{} has no 16 x 16 product, so the second operand has 8 bits: {} became {}", target.name, to_string(*second),
           to_string(narrow));
}

RewriteResult repair_asymmetric_operand(const Graph& graph, const Node& node) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const std::optional<Encoding>& first = graph.encoding(node.input(0));
  const std::optional<Encoding>& second = graph.encoding(node.input(1));
  if (!first || !second || first->bits != 16 || second->bits != 16) return kNoMatch;
  if (second->is_symmetric() || second->is_per_block() || !second->round_trips()) return kNoMatch;

  Encoding symmetric = *second;
  const Tensor* weight = graph.constant(node.input(1));
  const bool is_weight = weight != nullptr;
  const bool keeps_scale = is_weight && fits_int16_when_centred(*weight, *second);
  symmetric.dtype = is_weight ? DataType::kInt16 : DataType::kUInt16;
  for (size_t i = 0; i < symmetric.scale.size(); ++i) {
    const int64_t zero = second->zero_point[i];
    const int64_t steps = std::max(second->max() - zero, zero - second->min());
    if (!keeps_scale)
      symmetric.scale[i] =
          static_cast<float>(static_cast<double>(second->scale[i]) * static_cast<double>(steps) / 32767);
    symmetric.zero_point[i] = is_weight ? 0 : 32768;
  }
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.convert(inputs[1], symmetric);
  return patch.rebuild(node, node.op, std::move(inputs))
      .say("the second operand of a 16 x 16 product must be symmetric: {} became {}", to_string(*second),
           to_string(symmetric));
}

}  // namespace npuc::quant
