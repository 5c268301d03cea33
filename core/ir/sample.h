#pragma once

#include <string>
#include <vector>

#include "core/ir/tensor.h"

namespace npuc {

// The inputs of one run.
struct Sample {
  std::vector<Tensor> inputs;  // In the order of the ports, and of their types.
  std::string origin;          // For messages: "'data.npz', sample 3".
  size_t graph = 0;            // Which of a program's entries it fits.
  int64_t index = 0;           // Its position in the data.
  // The indices of the inputs that take their values from the previous run. Empty where a stream starts.
  std::vector<size_t> fed_back;
};

}  // namespace npuc
