#pragma once

#include <optional>
#include <string>

#include "core/ir/data_type.h"
#include "core/ir/encoding.h"
#include "core/ir/shape.h"

namespace npuc {

// A tensor with an encoding stands for float32 values: an op reads it as if through DequantizeLinear, and writes it
// as if through QuantizeLinear. Integers without one are just integers.
struct TensorType {
  DataType dtype = DataType::kFloat32;  // As stored, so the encoding's if there is one.
  Shape shape;
  std::optional<Encoding> encoding;

  int64_t rank() const { return std::ssize(shape); }
  int64_t elements() const { return element_count(shape); }
  int64_t bytes() const { return elements() * size_of(dtype); }

  // What an op sees: float32 in place of an encoding.
  TensorType real() const { return {encoding ? DataType::kFloat32 : dtype, shape}; }

  // The bare elements.
  TensorType stored() const { return {dtype, shape}; }

  // The same real values, stored under this encoding, or under none.
  TensorType encoded_as(const std::optional<Encoding>& other) const {
    return other ? TensorType{other->dtype, shape, other} : real();
  }

  // Fails if the shape or the encoding is not valid.
  void check() const;

  bool operator==(const TensorType&) const = default;
};

// "float32[1,8]", "uint8[1,8]{scale 0.02, zero point 128}"
std::string to_string(const TensorType& type);

}  // namespace npuc
