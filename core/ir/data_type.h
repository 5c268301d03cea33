#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "core/support/error.h"

namespace npuc {

// How an element is stored. A 4-bit value takes a byte, and its encoding has the width.
enum class DataType : uint8_t {
  kFloat32,
  kFloat16,  // Only for a graph's inputs and outputs, and for Casts: arithmetic is in float32.
  kFloat64,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kBool,  // A byte, 0 or 1.
};

// NumPy's names, in the order above.
std::span<const std::string_view> enum_names(DataType);

template <class Enum>
  requires std::is_enum_v<Enum>
std::string_view name_of(Enum value) {
  return enum_names(value)[static_cast<size_t>(value)];
}

int64_t size_of(DataType dtype);
bool is_float(DataType dtype);
bool is_integer(DataType dtype);
bool is_signed_integer(DataType dtype);

// Calls visit(T{}) with the C++ type of an element. Float16 has none, and fails.
template <class Visit>
decltype(auto) visit_dtype(DataType dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kUInt8: return visit(uint8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kUInt16: return visit(uint16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kUInt32: return visit(uint32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUInt64: return visit(uint64_t{});
    case DataType::kBool: return visit(bool{});
    case DataType::kFloat16: break;
  }
  // clang-format on
  fail("there is no arithmetic on float16");
}

template <class T>
constexpr DataType dtype_of() {
  using enum DataType;
  if constexpr (std::is_same_v<T, bool>) return kBool;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? kFloat32 : kFloat64;
  constexpr bool kSigned = std::is_signed_v<T>;
  if constexpr (sizeof(T) == 1) return kSigned ? kInt8 : kUInt8;
  if constexpr (sizeof(T) == 2) return kSigned ? kInt16 : kUInt16;
  if constexpr (sizeof(T) == 4) return kSigned ? kInt32 : kUInt32;
  return kSigned ? kInt64 : kUInt64;
}

}  // namespace npuc
