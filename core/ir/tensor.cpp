#include "core/ir/tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/support/half.h"

namespace npuc {
namespace {

// Calls visit(begin, end, index) for each run of elements that share a scale.
template <class Visit>
void for_each_scale_run(const Encoding& encoding, const Shape& shape, Visit visit) {
  const int64_t count = element_count(shape);
  int64_t run = count;
  if (encoding.axis) run = encoding.is_per_block() ? 1 : element_count(std::span(shape).subspan(*encoding.axis + 1));
  for (int64_t begin = 0; begin < count; begin += run) visit(begin, begin + run, encoding.scale_index(shape, begin));
}

template <class T>
T saturating_cast(float value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<float>(std::numeric_limits<T>::min())) return std::numeric_limits<T>::min();
    if (value >= static_cast<float>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
  }
  return static_cast<T>(value);
}

MutableBuffer allocate(const TensorType& type, size_t given) {
  type.check();
  if (static_cast<int64_t>(given) != type.elements()) fail("{} values were given for {}", given, to_string(type));
  return MutableBuffer(type.bytes());
}

}  // namespace

Tensor Tensor::checked(TensorType type, Buffer data) {
  type.check();
  if (static_cast<int64_t>(data.size()) != type.bytes()) {
    fail("{} needs {} bytes and has {}", to_string(type), type.bytes(), data.size());
  }
  if (reinterpret_cast<uintptr_t>(data.data()) % size_of(type.dtype) != 0) data = Buffer::copy_of(data.bytes());
  return {std::move(type), std::move(data)};
}

Tensor Tensor::from_floats(const TensorType& type, std::span<const float> values) {
  MutableBuffer data = allocate(type, values.size());
  if (type.dtype == DataType::kFloat16) {
    std::transform(values.begin(), values.end(), data.as<uint16_t>().begin(), float_to_half);
    return {type, std::move(data).freeze()};
  }
  visit_dtype(type.dtype, [&]<class T>(T /*unused*/) {
    const std::span<T> stored = data.as<T>();
    if (!type.encoding) {
      std::transform(values.begin(), values.end(), stored.begin(), saturating_cast<T>);
      return;
    }
    for_each_scale_run(*type.encoding, type.shape, [&](int64_t begin, int64_t end, size_t index) {
      for (int64_t i = begin; i < end; ++i) stored[i] = static_cast<T>(type.encoding->quantize(values[i], index));
    });
  });
  return {type, std::move(data).freeze()};
}

Tensor Tensor::from_integers(const TensorType& type, std::span<const int64_t> values) {
  MutableBuffer data = allocate(type, values.size());
  visit_dtype(type.dtype, [&]<class T>(T /*unused*/) {
    const std::span<T> stored = data.as<T>();
    for (size_t i = 0; i < values.size(); ++i) {
      stored[i] = static_cast<T>(values[i]);
      if (static_cast<int64_t>(stored[i]) != values[i]) fail("{} does not fit {}", values[i], name_of(type.dtype));
    }
  });
  return {type, std::move(data).freeze()};
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> result(type.elements());
  if (type.dtype == DataType::kFloat16) {
    const auto* bits = reinterpret_cast<const uint16_t*>(data.data());
    std::transform(bits, bits + result.size(), result.begin(), half_to_float);
    return result;
  }
  visit_dtype(type.dtype, [&]<class T>(T /*unused*/) {
    const std::span<const T> stored = values<T>();
    if (!type.encoding) {
      std::transform(stored.begin(), stored.end(), result.begin(), [](T value) { return static_cast<float>(value); });
      return;
    }
    for_each_scale_run(*type.encoding, type.shape, [&](int64_t begin, int64_t end, size_t index) {
      for (int64_t i = begin; i < end; ++i)
        result[i] = type.encoding->dequantize(static_cast<int32_t>(stored[i]), index);
    });
  });
  return result;
}

Ints Tensor::to_integers() const {
  require(!is_float(type.dtype), "integers were expected, not {}", name_of(type.dtype));
  return visit_dtype(type.dtype, [&]<class T>(T /*unused*/) {
    const std::span<const T> stored = values<T>();
    return Ints(stored.begin(), stored.end());
  });
}

}  // namespace npuc
