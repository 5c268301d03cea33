#pragma once

#include "core/ir/graph.h"

namespace npuc {

// Readies a graph to be written. It is compacted; each output gets a value that a node writes for it alone, through a
// copy if need be; and every value gets a unique name, which is its port's if it has one. An output that is an input
// of the same name stays that input.
void name_values(Graph& graph);

// The step of name_values() that adds nodes: a copy for each output that is an input, a constant or another output.
void give_outputs_their_own_values(Graph& graph);

}  // namespace npuc
