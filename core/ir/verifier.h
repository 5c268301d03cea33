#pragma once

#include "core/ir/graph.h"

namespace npuc {

// Fails, naming the node, unless the graph is acyclic, every value that is read exists, every node's types are the
// ones that its op infers, and the ports have distinct names.
void verify(const Graph& graph);

}  // namespace npuc
