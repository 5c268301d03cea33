#pragma once

#include <cstring>
#include <string>
#include <vector>

#include <context_generated.h>

#include "core/ir/op.h"
#include "core/ir/origin.h"
#include "core/ir/tensor.h"

namespace npuc::serializer {

// Turns the leaves of a verified description into the IR's values, and checks each.
class Decoder {
 public:
  Decoder(size_t description_size, Buffer constants) : budget_(description_size), constants_(std::move(constants)) {}

  std::string string(const flatbuffers::String* text);

  template <class T>
  std::vector<T> vector(const flatbuffers::Vector<T>* values) {
    spend(size_t{values->size()} * sizeof(T));
    std::vector<T> result(values->size());
    if (!result.empty()) std::memcpy(result.data(), values->Data(), result.size() * sizeof(T));
    return result;
  }

  TensorType type(const schema::Tensor& tensor);
  Tensor constant(const schema::Tensor& tensor);
  Origin origin(const schema::Origin& stored, const Shape& tensor_shape);
  Op op(const schema::Op& stored);

 private:
  // Counts the bytes that are copied out, and fails if they exceed the description's size. A FlatBuffer may point at
  // one list many times, and so ask for any amount of memory; npuc's writer never does.
  void spend(size_t bytes);

  Encoding encoding(const schema::Encoding& stored, DataType dtype);
  Attribute::Value value(const schema::Parameter& parameter);

  size_t budget_;
  Buffer constants_;
};

}  // namespace npuc::serializer
