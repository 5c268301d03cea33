#pragma once

#include "core/ir/graph.h"

// The layers of the user's model that need float32, and so the CPU. A graph keeps their names in its metadata, which
// outlasts both a rewrite into other ops and a trip through ONNX.
namespace npuc {

void set_cpu_layers(Graph& graph, const Sources& layers);

// Pins those layers' nodes to the CPU, and the views between them. Tells whether any was not pinned yet.
bool pin_cpu_layers(Graph& graph);

}  // namespace npuc
