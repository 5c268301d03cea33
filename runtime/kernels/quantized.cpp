#include "runtime/kernels/quantized.h"

#include <algorithm>

#include "core/ir/ops/weighted.h"

namespace npuc::kernels {
namespace {

// Sums stay below this, so that a double holds them as exactly as an int64 does.
constexpr double kLargestSum = 0x1p52;

// The scales along the weight's output axis, or its only one, if the sums need no others.
const std::vector<float>* channel_scales(const TensorType& weight, int64_t output_axis) {
  if (!weight.encoding || size_of(weight.dtype) > 2) return nullptr;
  const Encoding& encoding = *weight.encoding;
  if (encoding.expansion) {
    return encoding.expansion->channel_axis == output_axis ? &encoding.expansion->channel_scale : nullptr;
  }
  const bool per_channel = encoding.is_per_axis() && encoding.axis == output_axis;
  return per_channel || encoding.scale.size() == 1 ? &encoding.scale : nullptr;
}

bool is_at_product_scale(const TensorType& bias, float data_scale, const std::vector<float>& weight_scales) {
  if (!bias.encoding || bias.dtype != DataType::kInt32 || bias.encoding->is_per_block()) return false;
  for (int64_t channel = 0; channel < bias.elements(); ++channel) {
    const size_t index = bias.encoding->axis ? channel : 0;
    const float product = data_scale * weight_scales[channel % weight_scales.size()];
    if (bias.encoding->zero_point[index] != 0 || bias.encoding->scale[index] != product) return false;
  }
  return true;
}

}  // namespace

bool has_plain_encoding(const TensorType& type) {
  return type.encoding && type.encoding->is_per_tensor() && size_of(type.dtype) <= 2 && type.encoding->round_trips();
}

std::optional<IntegerProduct> integer_product(const Op& op, const Signature& signature) {
  const TensorType& data = signature.inputs[0];
  const TensorType& weight = signature.inputs[1];
  const TensorType& result = signature.outputs[0];
  if (!has_plain_encoding(data) || !has_plain_encoding(result) || weight.elements() == 0) return std::nullopt;

  const auto* matmul = op.get_if<ops::MatMul>();
  const int64_t axis =
      matmul ? weight.rank() - (matmul->transpose_b ? 2 : 1) : ops::weight_axes(op, weight.rank()).output;
  const std::vector<float>* scales = channel_scales(weight, axis);
  if (!scales) return std::nullopt;
  const float data_scale = data.encoding->scale[0];
  if (signature.inputs.size() > 2 && !is_at_product_scale(signature.inputs[2], data_scale, *scales)) {
    return std::nullopt;
  }

  const int64_t depth =
      matmul ? weight.shape.end()[matmul->transpose_b ? -1 : -2] : weight.elements() / weight.shape[axis];
  const int product_bits = data.encoding->bits + weight.encoding->bits + (weight.encoding->expansion ? 8 : 0);
  if (std::ldexp(static_cast<double>(depth), product_bits) > kLargestSum) return std::nullopt;

  IntegerProduct product{.output = Quantizer::of(*result.encoding)};
  const int64_t channels = result.shape[matmul ? result.rank() - 1 : ops::channel_axis(op, result.rank())];
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double weight_scale = (*scales)[channel % scales->size()];
    product.multiplier.push_back(static_cast<float>(data_scale * weight_scale / product.output.scale));
    if (!std::isfinite(product.multiplier.back())) return std::nullopt;
  }
  if (!matmul) {
    const ops::Bounds clamp = ops::fused_clamp(op);
    const int32_t most = product.output.quantize(clamp.max);
    product.output.min = std::min(product.output.quantize(clamp.min), most);
    product.output.max = most;
  }
  return product;
}

std::vector<int32_t> centered_values(const InputView& tensor) {
  const Encoding& encoding = *tensor.type->encoding;
  std::vector<int32_t> values(tensor.type->elements());
  const auto widen = [&]<class T>(T /*unused*/) { std::copy_n(tensor.as<T>(), values.size(), values.begin()); };
  if (size_of(encoding.dtype) == 1) {
    is_signed_integer(encoding.dtype) ? widen(int8_t{}) : widen(uint8_t{});
  } else {
    require(size_of(encoding.dtype) == 2, "internal error: {} values cannot be centered", name_of(encoding.dtype));
    is_signed_integer(encoding.dtype) ? widen(int16_t{}) : widen(uint16_t{});
  }
  if (values.empty()) return values;

  const auto& zeros = encoding.zero_point;
  if (!encoding.expansion && std::equal(zeros.begin() + 1, zeros.end(), zeros.begin())) {
    for (int32_t& value : values) value -= zeros[0];
    return values;
  }
  const int64_t inner = element_count(std::span(tensor.shape()).subspan(*encoding.axis + 1));
  const int64_t step = encoding.is_per_block() ? 1 : 0;
  for (int64_t begin = 0; begin < std::ssize(values); begin += inner) {
    size_t index = encoding.scale_index(tensor.shape(), begin);
    for (int64_t i = begin; i < begin + inner; ++i, index += step) {
      values[i] = (values[i] - zeros[index]) * (encoding.expansion ? encoding.expansion->multiplier[index] : 1);
    }
  }
  return values;
}

}  // namespace npuc::kernels
