#pragma once

#include "core/ir/program.h"
#include "runtime/executors/executor.h"
#include "validate/findings.h"
#include "validate/request.h"

namespace npuc::validation {

// Compares a lowered graph with the float model as it was imported. The samples are read once, and only a few are kept.
Findings validate(Graph float_graph, const LoweredGraph& quantized, const Request& request);

// The same for any executor, of which only the outputs can be seen. `ports` has its inputs and outputs.
Findings validate_outputs(Graph float_graph, const Graph& ports, const Executor& executor, const Request& request);

}  // namespace npuc::validation
