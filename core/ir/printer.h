#pragma once

#include <string>

#include "core/ir/graph.h"

namespace npuc {

// "Conv strides=[2,2] groups=4": the attributes that are not at their defaults.
std::string to_string(const Op& op);

// A line for each input, constant, node and output.
std::string to_string(const Graph& graph);

}  // namespace npuc
