#pragma once

#include <string>

#include "core/ir/graph.h"
#include "core/support/output_files.h"

namespace npuc {

// Writes a channels-first graph as ONNX opset 21, with a DequantizeLinear before and a QuantizeLinear after each op
// for its encoded tensors. Past 2 GiB the weights go to "<path>.data".
void export_onnx(const Graph& graph, OutputFiles& files, const std::string& path);

// The same as bytes, which must be under 2 GiB.
std::string export_onnx(const Graph& graph);

// The file for Qualcomm's compiler, which also has the ops that steer it around its faults.
void export_for_device(Graph graph, OutputFiles& files, const std::string& path);

}  // namespace npuc
