#pragma once

#include "core/ir/graph.h"

// Keeps track of which of the user's tensors a value holds.
namespace npuc {

// For two values that hold the same numbers in the same layout.
void copy_origins(Graph& graph, ValueId from, ValueId to);

// A view holds what its input holds. For the Reshapes and Transposes from `first_node` on, gives the origins of one
// side to the other, where that is a value from `first_value` on and has none.
void trace_origins_through_views(Graph& graph, size_t first_node, size_t first_value);

}  // namespace npuc
