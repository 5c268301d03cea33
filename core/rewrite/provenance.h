#pragma once

#include "core/ir/graph.h"

// Keeps track of which of the user's tensors a value holds.
namespace npuc {

// For two values that hold the same numbers in the same layout.
void copy_origins(Graph& graph, ValueId from, ValueId to);

// Copies origins across the Reshapes and Transposes from `first_node` on, in either direction, since a view holds what
// its input holds. Only values from `first_value` on that have no origins get any.
void trace_origins_through_views(Graph& graph, size_t first_node, size_t first_value);

}  // namespace npuc
