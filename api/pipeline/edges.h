#pragma once

#include <string>
#include <vector>

#include "core/ir/report.h"

// Gives the inputs and outputs the form that an application on the device feeds. Each tells whether it changed any.
namespace npuc {

// The ports that these globs match become NHWC. A glob that matches none is a UsageError.
bool make_edges_channels_last(Graph& graph, const std::vector<std::string>& globs);

// int64 ports become int32.
bool make_edges_int32(Graph& graph);

// A float port that is quantized at once, or was just dequantized, becomes the integers.
bool make_edges_quantized(Graph& graph, Report& report);

}  // namespace npuc
