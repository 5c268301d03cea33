// ONNX Runtime gives HTP a quantized LayerNorm or InstanceNorm only if its bias is int32. With any other it dequantizes
// the data and runs the norm in fp16, at up to five times the cycles. So the same bias values are stored as int32. HTP
// then wants a scale of uint8 or a symmetric one, so this applies where one of those holds the scale exactly.
#include <algorithm>
#include <numeric>
#include <vector>

#include "core/ir/ops/normalization.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

std::optional<Tensor> exactly_as(const Tensor& tensor, const Encoding& encoding) {
  const std::vector<float> values = tensor.to_floats();
  Tensor stored = Tensor::from_floats(tensor.type.encoded_as(encoding), values);
  return stored.to_floats() == values ? std::optional(std::move(stored)) : std::nullopt;
}

std::optional<Tensor> scale_for_integers(const Tensor& scale) {
  const Encoding& encoding = *scale.type.encoding;
  if (encoding.dtype == DataType::kUInt8 || (encoding.bits == 16 && encoding.is_symmetric())) return scale;
  int64_t common = 0;
  int64_t least = 0;
  for (const int64_t stored : scale.to_integers()) {
    common = std::gcd(common, stored - encoding.zero_point[0]);
    least = std::min(least, stored - encoding.zero_point[0]);
  }
  if (common > 0 && -least / common <= 255) {
    const float step = encoding.scale[0] * static_cast<float>(common);
    const Encoding narrow = Encoding::per_tensor(DataType::kUInt8, step, static_cast<int32_t>(-least / common));
    if (std::optional<Tensor> exact = exactly_as(scale, narrow)) return exact;
  }
  return exactly_as(scale, Encoding::per_tensor(DataType::kUInt16, encoding.scale[0], 32768));
}

}  // namespace

std::optional<Faster> integer_norm(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  if ((!node.op.is<ops::LayerNorm>() && !node.op.is<ops::GroupNorm>()) || node.inputs.size() < 3) return std::nullopt;
  const auto* groups = node.op.get_if<ops::GroupNorm>();
  if (groups != nullptr && groups->groups != graph.shape(node.input())[1]) return std::nullopt;
  const auto is_encoded = [&](ValueId value) { return graph.encoding(value) && is_movable(graph.type(value)); };
  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* bias = graph.constant(node.input(2));
  if (scale == nullptr || bias == nullptr || bias->type.dtype == DataType::kInt32) return std::nullopt;
  if (!std::ranges::all_of(node.inputs, is_encoded) || !is_encoded(node.output())) return std::nullopt;

  std::optional<Tensor> new_scale = scale_for_integers(*scale);
  std::optional<Tensor> new_bias =
      exactly_as(*bias, Encoding::per_tensor(DataType::kInt32, bias->type.encoding->scale[0], 0));
  if (!new_scale || !new_bias) return std::nullopt;
  return Faster{draft.redo(node, node.op,
                           {node.input(), draft.constant(std::move(*new_scale), graph.value_name(node.input(1))),
                            draft.constant(std::move(*new_bias), graph.value_name(node.input(2)))}),
                "its bias is int32, so that it runs on integers"};
}

}  // namespace npuc::speed
