#pragma once

#include <functional>
#include <string>

#include "core/ir/tensor.h"
#include "frontend/file/element_type.h"

namespace npuc::frontend {

// A TensorProto, in the layout of its raw_data whichever field the file used.
struct StoredTensor {
  std::string name;
  ElementType type = ElementType::kUndefined;
  Shape shape;
  Buffer data;
  std::string verbatim;  // The whole message instead, if its elements have no such layout that we know.
  std::function<Buffer()> read_external;  // If set, it gives the data.

  Buffer bytes() const { return read_external ? read_external() : data; }
};

// Shares the bytes, unless they must be widened.
Tensor decode(const StoredTensor& stored);

// Stores the elements without their encoding. With `bits` of 4, an 8-bit tensor is packed two to a byte.
StoredTensor encode(std::string name, const Tensor& tensor, int bits = 0);

}  // namespace npuc::frontend
