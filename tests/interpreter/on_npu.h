#pragma once

#include "core/ir/naming.h"
#include "core/ir/program.h"

namespace npuc {

// The graph as it is, in one partition.
inline LoweredGraph on_npu(Graph graph) {
  name_values(graph);
  Partition partition;
  for (const NodeId id : graph.sorted_nodes()) partition.nodes.push_back({id});
  return {std::move(graph), {std::move(partition)}};
}

}  // namespace npuc
