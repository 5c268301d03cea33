#pragma once

#include <optional>
#include <vector>

#include "validate/models.h"

namespace npuc::validation {

// The float model's tensor that a value of the quantized graph stands for, and how the value lays it out.
struct Match {
  const FloatTensor* tensor = nullptr;
  Origin layout;
};

// By value id.
using Matches = std::vector<std::optional<Match>>;

// Matches the quantized graph's values with the float model's tensors. A name is only a first guess: quantizers drop a
// Relu whose work the encoding does, exporters name everything anew, and equalization leaves other values under the old
// names. So each node is run on the float model's input for one sample, and its result is looked for among the float
// model's tensors.
Matches match_by_value(const Models& models, const FloatRun& sample);

}  // namespace npuc::validation
