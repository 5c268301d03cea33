#pragma once

#include <span>
#include <vector>

#include "core/ir/tensor.h"

namespace npuc {

// Runs one entry of a program: the host's interpreter, ONNX Runtime, or Qualcomm's simulator.
class Executor {
 public:
  virtual ~Executor() = default;

  // Inputs and outputs are in the order of the entry's ports, and of their types. Any thread may call it.
  virtual std::vector<Tensor> run(std::span<const Tensor> inputs) const = 0;
};

}  // namespace npuc
