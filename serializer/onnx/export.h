#pragma once

#include <string>

#include "core/ir/graph.h"
#include "core/support/output_files.h"
#include "frontend/file/model.h"

namespace npuc {

// Writes a channels-first graph as it is, with a DequantizeLinear before and a QuantizeLinear after each op for its
// encoded tensors. The opset is 21, or 23 if there is an RMSNorm. Past 2 GiB the weights go to "<path>.data".
void export_onnx(const Graph& graph, OutputFiles& files, const std::string& path);

// The same as bytes, which must be under 2 GiB.
std::string export_onnx(const Graph& graph);

// The same, not yet serialized.
frontend::Model to_onnx_model(Graph graph);

}  // namespace npuc
