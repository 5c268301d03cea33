#pragma once

#include "core/ir/context.h"
#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

namespace npuc {

// Lays the graph out channels last, narrows int64, and divides it between the NPU and the CPU. Reports each fallback.
LoweredGraph lower(Graph graph, const Target& target, PassRunner& runner, Report& report);

// Makes any graph runnable by adding Transposes alone. It is one partition, labelled NPU whatever its ops, so that
// fp16 precision applies to all of it.
LoweredGraph lower_plainly(Graph graph);

std::vector<Pass> lowering_passes(const Target& target);

}  // namespace npuc
