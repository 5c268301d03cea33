#include "frontend/file/element_type.h"

#include <algorithm>
#include <array>

namespace npuc::frontend {
namespace {

struct Facts {
  std::string_view name;
  int bits;
  std::optional<DataType> dtype;
};

// In the order of ONNX's numbers.
constexpr auto kFacts = std::to_array<Facts>({
    {"undefined", 0, {}},
    {"float32", 32, DataType::kFloat32},
    {"uint8", 8, DataType::kUInt8},
    {"int8", 8, DataType::kInt8},
    {"uint16", 16, DataType::kUInt16},
    {"int16", 16, DataType::kInt16},
    {"int32", 32, DataType::kInt32},
    {"int64", 64, DataType::kInt64},
    {"string", 0, {}},
    {"bool", 8, DataType::kBool},
    {"float16", 16, DataType::kFloat16},
    {"float64", 64, DataType::kFloat64},
    {"uint32", 32, DataType::kUInt32},
    {"uint64", 64, DataType::kUInt64},
    {"complex64", 64, {}},
    {"complex128", 128, {}},
    {"bfloat16", 16, DataType::kFloat32},
    {"float8e4m3fn", 8, {}},
    {"float8e4m3fnuz", 8, {}},
    {"float8e5m2", 8, {}},
    {"float8e5m2fnuz", 8, {}},
    {"uint4", 4, DataType::kUInt8},
    {"int4", 4, DataType::kInt8},
    {"float4e2m1", 4, {}},
    {"float8e8m0", 8, {}},
    {"uint2", 2, DataType::kUInt8},
    {"int2", 2, DataType::kInt8},
});

const Facts& facts_of(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kFacts[index < kFacts.size() ? index : 0];
}

}  // namespace

std::string to_string(ElementType type) {
  if (static_cast<size_t>(type) >= kFacts.size()) return fmt::format("number {}", static_cast<int32_t>(type));
  return std::string(facts_of(type).name);
}

int bits_of(ElementType type) { return facts_of(type).bits; }

std::optional<DataType> find_dtype(ElementType type) { return facts_of(type).dtype; }

DataType to_dtype(ElementType type) {
  const std::optional<DataType> dtype = find_dtype(type);
  if (!dtype) fail("the element type {} is not supported", to_string(type));
  return *dtype;
}

DataType to_edge_dtype(ElementType type) {
  const DataType dtype = to_dtype(type);
  if (element_type_of(dtype) != type) fail("the element type {} is supported only inside a model", to_string(type));
  return dtype;
}

DataType computed_as(ElementType type) { return type == ElementType::kFloat16 ? DataType::kFloat32 : to_dtype(type); }

ElementType element_type_of(DataType dtype) {
  const auto* found =
      std::find_if(kFacts.begin(), kFacts.end(), [&](const Facts& facts) { return facts.dtype == dtype; });
  return static_cast<ElementType>(found - kFacts.begin());
}

}  // namespace npuc::frontend
