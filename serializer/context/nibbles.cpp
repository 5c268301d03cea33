#include "serializer/context/nibbles.h"

#include "core/support/checked.h"
#include "core/support/sharing.h"

namespace npuc::serializer {

bool is_stored_packed(const TensorType& type) {
  return type.encoding && type.encoding->bits == 4 && size_of(type.dtype) == 1;
}

Buffer stored_bytes(const Tensor& tensor) {
  if (!is_stored_packed(tensor.type)) return tensor.data;
  MutableBuffer packed((tensor.data.size() + 1) / 2);
  for (size_t i = 0; i < tensor.data.size(); ++i) {
    packed.data()[i / 2] |= (tensor.data.data()[i] & std::byte{15}) << (i % 2 * 4);
  }
  return deduplicated(std::move(packed).freeze());
}

Buffer unpacked(const Buffer& packed, const TensorType& type) {
  require(is_stored_packed(type), "it is packed, and does not have 4 bits");
  const int64_t count = type.elements();
  require(std::ssize(packed) == ceil_div(count, 2), "its {} values do not take {} bytes", count, packed.size());
  const int sign = is_signed_integer(type.dtype) ? 8 : 0;
  MutableBuffer bytes(count);
  for (int64_t i = 0; i < count; ++i) {
    const int field = std::to_integer<int>(packed.data()[i / 2] >> (i % 2 * 4)) & 15;
    bytes.data()[i] = static_cast<std::byte>((field ^ sign) - sign);
  }
  return deduplicated(std::move(bytes).freeze());
}

}  // namespace npuc::serializer
