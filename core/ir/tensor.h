#pragma once

#include <span>
#include <vector>

#include "core/ir/tensor_type.h"
#include "core/support/buffer.h"

namespace npuc {

// Immutable row-major data with its type. Copies share the bytes, which are aligned for the element type.
struct Tensor {
  TensorType type;
  Buffer data;

  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return checked({dtype_of<T>(), std::move(shape)}, Buffer::copy_of(std::as_bytes(std::span(values))));
  }

  // Fails unless the type is valid and the size fits it.
  static Tensor checked(TensorType type, Buffer data);

  // Stores real values under the type: quantized if it has an encoding, otherwise cast.
  static Tensor from_floats(const TensorType& type, std::span<const float> values);

  // Stores the integers as they are, whether or not the type has an encoding. Each must fit the type.
  static Tensor from_integers(const TensorType& type, std::span<const int64_t> values);

  // The stored elements. Fails if T is not their type.
  template <class T>
  std::span<const T> values() const {
    require(type.dtype == dtype_of<T>(), "{} was read as {}", name_of(type.dtype), name_of(dtype_of<T>()));
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }

  // The real values: dequantized if there is an encoding, otherwise cast.
  std::vector<float> to_floats() const;

  // The stored elements of an integer or bool tensor.
  Ints to_integers() const;

  bool operator==(const Tensor&) const = default;
};

}  // namespace npuc
