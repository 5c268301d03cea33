#pragma once

#include <string>

#include "core/ir/tensor.h"

namespace npuc {

struct OnnxTensor {
  std::string name;  // May be empty.
  Tensor tensor;
};

// Reads a serialized TensorProto, as in the .pb files of ONNX's test data.
OnnxTensor parse_onnx_tensor(const Buffer& bytes);

}  // namespace npuc
