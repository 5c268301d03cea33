#include "frontend/file/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/support/checked.h"

namespace npuc::frontend {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's bytes are used in place");

// The first element is in the lowest bits.
Buffer unpacked(const Buffer& packed, int64_t count, int bits, bool is_signed) {
  MutableBuffer result(count);
  const int per_byte = 8 / bits;
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int field = std::to_integer<int>(packed.data()[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    result.data()[i] = static_cast<std::byte>((field ^ sign) - sign);
  }
  return std::move(result).freeze();
}

// A bfloat16 is the upper half of a float32.
Buffer widened_bfloat16(const Buffer& halves) {
  MutableBuffer result(2 * halves.size());
  for (size_t i = 0; i < halves.size(); i += 2) std::memcpy(result.data() + 2 * i + 2, halves.data() + i, 2);
  return std::move(result).freeze();
}

Buffer normalized_bools(const Buffer& bytes) {
  MutableBuffer result(bytes.size());
  std::transform(bytes.data(), bytes.data() + bytes.size(), result.as<bool>().begin(),
                 [](std::byte value) { return value != std::byte{0}; });
  return std::move(result).freeze();
}

}  // namespace

Tensor decode(const StoredTensor& stored) {
  const TensorType type{to_dtype(stored.type), stored.shape};
  type.check();
  const int bits = bits_of(stored.type);
  const int64_t bytes = ceil_div(type.elements() * bits, 8);
  const Buffer data = stored.bytes();
  if (static_cast<int64_t>(data.size()) != bytes) {
    fail("{}{} needs {} bytes and has {}", to_string(stored.type), to_string(stored.shape), bytes, data.size());
  }
  if (bits < 8) return {type, unpacked(data, type.elements(), bits, is_signed_integer(type.dtype))};
  if (stored.type == ElementType::kBFloat16) return {type, widened_bfloat16(data)};
  if (stored.type == ElementType::kBool) return {type, normalized_bools(data)};
  return Tensor::checked(type, data);
}

StoredTensor encode(std::string name, const Tensor& tensor, int bits) {
  StoredTensor stored{std::move(name), element_type_of(tensor.type.dtype), tensor.type.shape, tensor.data};
  if (bits != 4 || size_of(tensor.type.dtype) != 1) return stored;
  MutableBuffer packed((tensor.data.size() + 1) / 2);
  for (size_t i = 0; i < tensor.data.size(); ++i) {
    packed.data()[i / 2] |= (tensor.data.data()[i] & std::byte{15}) << (i % 2 * 4);
  }
  stored.type = is_signed_integer(tensor.type.dtype) ? ElementType::kInt4 : ElementType::kUInt4;
  stored.data = std::move(packed).freeze();
  return stored;
}

}  // namespace npuc::frontend
