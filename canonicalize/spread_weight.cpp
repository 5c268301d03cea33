#include "canonicalize/spread_weight.h"

#include <cstring>

namespace npuc::canonical {

std::optional<Tensor> spread_weight(const Tensor& weight, const TensorType& type,
                                    const std::function<int64_t(const Ints&)>& place) {
  constexpr double kMostElements = 1U << 28U;
  double elements = 1;
  for (const int64_t size : type.shape) elements *= static_cast<double>(size);
  if (elements > kMostElements) return std::nullopt;

  MutableBuffer data(type.bytes());
  if (const std::optional<Encoding>& encoding = type.encoding) {
    visit_dtype(type.dtype, [&]<class T>(T /*unused*/) {
      const std::span<T> stored = data.as<T>();
      for (int64_t i = 0; i < std::ssize(stored); ++i)
        stored[i] = static_cast<T>(encoding->zero_point[encoding->scale_index(type.shape, i)]);
    });
  }
  const Shape& shape = weight.type.shape;
  const int64_t size = size_of(type.dtype);
  Ints position(shape.size(), 0);
  for (size_t offset = 0; offset < weight.data.size(); offset += size) {
    std::memcpy(data.data() + place(position) * size, weight.data.data() + offset, size);
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis) position[axis] = 0;
  }
  return Tensor::checked(type, std::move(data).freeze());
}

}  // namespace npuc::canonical
