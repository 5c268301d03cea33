#pragma once

#include "core/ir/tensor.h"

// Packs and unpacks 4-bit constants. The IR gives each value a byte, and the context binary half of one.
namespace npuc::serializer {

bool is_stored_packed(const TensorType& type);

// A constant's bytes as the file has them.
Buffer stored_bytes(const Tensor& tensor);

// Fails unless the type is one that is packed, and the size fits it.
Buffer unpacked(const Buffer& packed, const TensorType& type);

}  // namespace npuc::serializer
