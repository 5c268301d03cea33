#include "core/ir/data_type.h"

#include <array>

namespace npuc {

std::span<const std::string_view> enum_names(DataType /*unused*/) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32",
                                       "uint32", "int64", "uint64", "bool"});
  return kNames;
}

int64_t size_of(DataType dtype) {
  if (dtype == DataType::kFloat16) return 2;
  return visit_dtype(dtype, [](auto element) { return static_cast<int64_t>(sizeof(element)); });
}

bool is_float(DataType dtype) {
  return dtype == DataType::kFloat32 || dtype == DataType::kFloat16 || dtype == DataType::kFloat64;
}

bool is_integer(DataType dtype) { return !is_float(dtype) && dtype != DataType::kBool; }

bool is_signed_integer(DataType dtype) {
  return is_integer(dtype) && visit_dtype(dtype, [](auto element) { return std::is_signed_v<decltype(element)>; });
}

}  // namespace npuc
