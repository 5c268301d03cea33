#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

namespace npuc {

// Some nodes of a graph, as a graph. Its node i is the i-th of those given, and its ports have their values' names.
struct Subgraph {
  Graph graph;
  std::vector<ValueId> inputs;  // What each port is in the whole graph.
  std::vector<ValueId> outputs;
};

// The graph has been through name_values(), and the nodes are in an order in which they can run. The outputs are what
// the rest of the graph reads or gives.
Subgraph extract(const Graph& whole, std::span<const NodeId> nodes);

}  // namespace npuc
