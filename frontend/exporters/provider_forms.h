#pragma once

#include "ir/graph.h"

namespace npuc::frontend {

// Exact changes that only ONNX Runtime's QNN provider needs, and so only emitted ONNX gets.
void put_in_provider_forms(Graph& graph);

}  // namespace npuc::frontend
