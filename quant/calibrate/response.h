#pragma once

#include <vector>

#include "core/ir/graph.h"

namespace npuc::calibrate {

// What the model makes of these numbers in this tensor, if all that reads it is one activation function, which may be
// built of several ops; otherwise the numbers themselves. An error where that is flat costs nothing.
std::vector<float> response_to(const Graph& graph, ValueId value, const std::vector<float>& numbers);

}  // namespace npuc::calibrate
