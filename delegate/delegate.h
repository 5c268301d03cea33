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

// Makes any graph runnable by adding Transposes alone. Every node that is not pinned to the CPU is labelled NPU, legal
// or not, so that fp16 precision applies to it.
LoweredGraph lower_plainly(Graph graph);

}  // namespace npuc
