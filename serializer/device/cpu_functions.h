#pragma once

#include "frontend/file/model.h"

namespace npuc {

// Writes out the ops that ONNX Runtime has no kernel for. It would inline their functions once the contexts are
// placed, and then offer the graph to Qualcomm's provider again, which takes the CPU's nodes too, or fails to.
void spell_out_functions(frontend::OnnxGraph& graph);

}  // namespace npuc
