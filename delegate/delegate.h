#pragma once

#include <vector>

#include "core/ir/program.h"
#include "core/ir/report.h"
#include "delegate/target/target.h"

namespace npuc {

// Pins to the CPU each node that breaks a rule of the target, and reports it. Tells whether there was one.
bool place(Graph& graph, const Target& target, Report& report);

// Groups the nodes into the fewest partitions that their pins allow. The graph is compacted.
std::vector<Partition> partition(const Graph& graph);

// Makes any graph runnable by adding Transposes alone. All that is not pinned is labelled NPU whatever its op, so that
// fp16 precision applies to it.
LoweredGraph lower_plainly(Graph graph);

}  // namespace npuc
