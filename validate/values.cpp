#include "validate/values.h"

#include <algorithm>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/support/half.h"
#include "runtime/interpreter/schedule.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/quantized.h"

namespace npuc::validation {
namespace {

Tensor evaluated(const Op& op, const Tensor& tensor, const TensorType& result) {
  return kernels::evaluate(op, {&tensor, 1}, {&result, 1})[0];
}

Tensor as_real(const Tensor& tensor) {
  return tensor.type.encoding ? evaluated(ops::Convert{}, tensor, tensor.type.real()) : tensor;
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  return Tensor::checked({tensor.type.dtype, shape}, tensor.data);
}

Tensor transposed(const Tensor& tensor, const Ints& permutation) {
  const Shape shape = permuted(tensor.type.shape, permutation);
  if (keeps_memory_order(tensor.type.shape, permutation)) return reshaped(tensor, shape);
  return evaluated(ops::Transpose{permutation}, tensor, {tensor.type.dtype, shape});
}

}  // namespace

Extent Storage::range() const {
  if (!encoding) return is_half ? Extent{-kLargestHalf, kLargestHalf} : Extent{};
  Extent all;
  for (size_t i = 0; i < encoding->scale.size(); ++i) {
    for (const int64_t stored : {encoding->min(), encoding->max()}) {
      const double real = static_cast<double>(stored - encoding->zero_point[i]) * encoding->scale[i];
      if (std::isfinite(real)) all += {real, real};
    }
  }
  return all;
}

Tensor Storage::hold(const Tensor& real) const {
  if (!encoding) return is_half ? interpreter::halved(real) : real;
  const TensorType encoded = real.type.encoded_as(encoding);
  if (!kernels::has_plain_encoding(encoded)) return as_real(converted(real, encoded));
  const kernels::Quantizer quantizer = kernels::Quantizer::of(*encoding);
  MutableBuffer held(real.data.size());
  std::ranges::transform(real.values<float>(), held.as<float>().begin(),
                         [quantizer](float value) { return quantizer.dequantize(quantizer.quantize(value)); });
  return {real.type, std::move(held).freeze()};
}

bool holds_reals(const TensorType& type) { return is_float(type.real().dtype); }

Tensor as_float32(const Tensor& tensor) {
  if (tensor.type.encoding || tensor.type.dtype == DataType::kFloat32) return as_real(tensor);
  return evaluated(ops::Cast{DataType::kFloat32}, tensor, {DataType::kFloat32, tensor.type.shape});
}

Tensor converted(const Tensor& tensor, const TensorType& type) {
  if (tensor.type == type) return tensor;
  if (tensor.type.dtype == type.dtype && !(tensor.type.encoding && type.encoding)) return {type, tensor.data};
  if (type.encoding) return evaluated(ops::Convert{}, as_float32(tensor), type);
  const Tensor real = as_real(tensor);
  if (real.type == type) return real;
  return evaluated(ops::Cast{.to = type.dtype, .checked = is_integer(real.type.dtype)}, real, type);
}

Tensor laid_out(const Tensor& tensor, const Origin& from, const Origin& to, const Shape& shape) {
  Tensor result = as_real(tensor);
  if (from.permutation == to.permutation && tensor.type.shape == shape) return result;
  if (!from.permutation.empty()) result = transposed(result, inverse(from.permutation));
  if (to.permutation.empty()) return reshaped(result, shape);
  return transposed(reshaped(result, permuted(shape, inverse(to.permutation))), to.permutation);
}

std::vector<float> fingerprint(const Tensor& tensor, const Origin& origin) {
  constexpr int64_t kMostElements = 4096;
  constexpr int64_t kPrimeStride = 2654435761;
  const Tensor real = as_float32(tensor);
  const Ints undo = origin.permutation.empty() ? identity_permutation(tensor.type.rank()) : inverse(origin.permutation);
  const Shape shape = permuted(tensor.type.shape, undo);
  const Ints strides = permuted(strides_of(tensor.type.shape), undo);
  const std::span<const float> values = real.values<float>();

  std::vector<float> result(std::min(std::ssize(values), kMostElements));
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    int64_t rest = i * kPrimeStride % std::ssize(values);
    int64_t offset = 0;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) offset += rest % shape[axis] * strides[axis];
    result[i] = values[offset];
  }
  return result;
}

}  // namespace npuc::validation
