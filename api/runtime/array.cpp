#include "npuc/array.h"

#include "api/runtime/internal.h"

namespace npuc {
namespace {

Buffer checked_bytes(ElementType type, const Shape& shape, Buffer bytes) {
  Buffer data = Tensor::checked({to_data_type(type), shape}, std::move(bytes)).data;
  if (type != ElementType::kBool) return data;
  for (const std::byte value : data.bytes()) require(value <= std::byte{1}, "a bool must be 0 or 1");
  return data;
}

}  // namespace

static_assert(static_cast<int>(ElementType::kBool) == static_cast<int>(DataType::kBool), "the two lists must agree");

ElementType to_element_type(DataType dtype) { return static_cast<ElementType>(dtype); }

DataType to_data_type(ElementType type) {
  require(type <= ElementType::kBool, "there is no element type {}", static_cast<int>(type));
  return static_cast<DataType>(type);
}

std::string_view to_string(ElementType type) { return name_of(to_data_type(type)); }

Array::Array(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes)
    : Array(to_array({{to_data_type(type), std::move(shape)}, Buffer::copy_of(bytes)})) {}

Array::Array(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
             std::shared_ptr<const void> owner)
    : type_(type), shape_(std::move(shape)) {
  const auto data = std::make_shared<Buffer>(checked_bytes(type, shape_, {std::move(owner), bytes}));
  bytes_ = data->bytes();
  owner_ = data;
}

void Array::expect(ElementType type) const {
  require(type == type_, "an array of {} was read as {}", to_string(type_), to_string(type));
}

Array to_array(const Tensor& tensor) {
  return {to_element_type(tensor.type.dtype), tensor.type.shape, tensor.data.bytes(),
          std::make_shared<Buffer>(tensor.data)};
}

Tensor to_tensor(const Array& array) {
  return {{to_data_type(array.type()), array.shape()}, {std::make_shared<Array>(array), array.bytes()}};
}

}  // namespace npuc
