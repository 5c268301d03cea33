#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/ir/data_type.h"
#include "core/ir/shape.h"

namespace npuc::frontend {

// TensorProto.DataType. A file may hold a number that is not named here.
enum class ElementType : int32_t {  // NOLINT(performance-enum-size)
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kUInt4 = 21,
  kInt4 = 22,
  kUInt2 = 25,
  kInt2 = 26,
};

using npuc::to_string;
std::string to_string(ElementType type);

// The width in a file, or 0 for strings and unknown types.
int bits_of(ElementType type);

// The IR's type for the same numbers: float32 for bfloat16, and a byte for 4 and 2 bits.
std::optional<DataType> find_dtype(ElementType type);
DataType to_dtype(ElementType type);  // Fails if there is none.

// to_dtype() for a graph's inputs and outputs, which must keep exactly their type.
DataType to_edge_dtype(ElementType type);

// The type in which ops compute on it, which is never float16.
DataType computed_as(ElementType type);

ElementType element_type_of(DataType dtype);

}  // namespace npuc::frontend
