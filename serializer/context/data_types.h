#pragma once

#include <array>

#include "core/ir/data_type.h"

namespace npuc::serializer {

// Indexed by the schema's number for the type, which is fixed whatever becomes of the IR's enum.
inline constexpr auto kStoredDataTypes = std::to_array(
    {DataType::kFloat32, DataType::kFloat16, DataType::kFloat64, DataType::kInt8, DataType::kUInt8, DataType::kInt16,
     DataType::kUInt16, DataType::kInt32, DataType::kUInt32, DataType::kInt64, DataType::kUInt64, DataType::kBool});

}  // namespace npuc::serializer
