#include "core/ir/ops/conversion.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/support/half.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

// The encodings are applied around the kernel, which leaves it nothing else to do.
template <class Conversion>
void copy(const Conversion& /*unused*/, const Call& call) {
  copy_bytes(call.input().data, call.output().type->bytes(), call.output().data);
}

template <class To, class From>
To cast_element(From value, bool checked) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_floating_point_v<From>) {
      const bool fits =
          std::trunc(double{value}) >= static_cast<double>(Limits::min()) && value < std::ldexp(1.0, Limits::digits);
      require(fits || !checked, "the value {} does not fit {}", value, name_of(dtype_of<To>()));
      if (std::isnan(value)) return 0;
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
      if (value >= static_cast<From>(Limits::max())) return Limits::max();
    } else if (checked && !std::in_range<To>(value)) {
      fail("the value {} does not fit {}", value, name_of(dtype_of<To>()));
    }
  }
  return static_cast<To>(value);
}

// Rounding to float32 on the way could make a tie of what was none, so that step rounds to odd.
uint16_t double_to_half(double value) {
  const auto nearest = static_cast<float>(value);
  if (!std::isfinite(nearest) || nearest == value) return float_to_half(nearest);
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return float_to_half(std::bit_cast<float>(toward_zero | 1));
}

template <class From>
void cast_elements(const From* values, const ops::Cast& op, const OutputView& result) {
  const From* end = values + result.type->elements();
  if (op.to == DataType::kFloat16) {
    std::transform(values, end, result.as<uint16_t>(), [](From x) { return double_to_half(static_cast<double>(x)); });
    return;
  }
  visit_dtype(op.to, [&]<class To>(To /*unused*/) {
    std::transform(values, end, result.as<To>(),
                   [checked = op.checked](From x) { return cast_element<To>(x, checked); });
  });
}

void cast(const ops::Cast& op, const Call& call) {
  const InputView& input = call.input();
  if (input.type->dtype == DataType::kFloat16) {
    std::vector<float> values(input.type->elements());
    std::transform(input.as<uint16_t>(), input.as<uint16_t>() + values.size(), values.begin(), half_to_float);
    cast_elements(values.data(), op, call.output());
    return;
  }
  visit_wide(input.type->dtype,
             [&]<class T>(T /*unused*/) { cast_elements(Elements<T>(input).data(), op, call.output()); });
}

void quantize_linear(const ops::QuantizeLinear& op, const Call& call) {
  const TensorType& type = *call.output().type;
  const Elements<float> scales(call.input(1), type.shape);
  const Elements<int64_t> zeros(call.input(2), type.shape);
  Encoding encoding = Encoding::per_tensor(type.dtype, 1, 0);
  if (op.bits != 0) encoding.bits = static_cast<int>(op.bits);
  Ints stored(type.elements());
  for (int64_t i = 0; i < std::ssize(stored); ++i) {
    encoding.scale[0] = scales[i];
    encoding.zero_point[0] = static_cast<int32_t>(zeros[i]);
    stored[i] = encoding.quantize(call.input().as<float>()[i]);
  }
  store(stored.data(), call.output());
}

void dequantize_linear(const ops::DequantizeLinear& /*unused*/, const Call& call) {
  const TensorType& type = *call.output().type;
  const Elements<int64_t> stored(call.input());
  const Elements<float> scales(call.input(1), type.shape);
  const Elements<int64_t> zeros(call.input(2), type.shape);
  auto* reals = call.output().as<float>();
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    reals[i] = static_cast<float>(stored[i] - zeros[i]) * scales[i];
  }
}

void dynamic_quantize_linear(const ops::DynamicQuantizeLinear& /*unused*/, const Call& call) {
  const std::span reals(call.input().as<float>(), call.input().type->elements());
  float least = 0;
  float most = 0;
  for (const float real : reals) {
    least = std::min(least, real);
    most = std::max(most, real);
  }
  Quantizer quantizer{.scale = most == least ? 1 : (most - least) / 255, .max = 255};
  quantizer.zero_point = quantizer.quantize(-least);
  std::transform(reals.begin(), reals.end(), call.output().as<uint8_t>(),
                 [quantizer](float real) { return static_cast<uint8_t>(quantizer.quantize(real)); });
  *call.output(1).as<float>() = quantizer.scale;
  *call.output(2).as<uint8_t>() = static_cast<uint8_t>(quantizer.zero_point);
}

}  // namespace

void add_conversion(Kernels& kernels) {
  kernels.plain.add(copy<ops::Convert>);
  kernels.plain.add(copy<ops::Reinterpret>);
  kernels.plain.add(cast);
  kernels.plain.add(quantize_linear);
  kernels.plain.add(dequantize_linear);
  kernels.plain.add(dynamic_quantize_linear);
}

}  // namespace npuc::kernels::reference
