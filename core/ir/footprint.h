#pragma once

#include "core/ir/graph.h"
#include "core/support/memory_limit.h"

// Computes the memory that a graph's tensors would take, before any is allocated.
namespace npuc {

// The bytes of all inputs and node results together, with quantized ones as float32. Capped at 2^56.
int64_t activation_bytes(const Graph& graph);

// Fails, naming the input or node, if any one tensor is over the limit.
void refuse_huge_tensors(const Graph& graph, const MemoryLimit& limit);

}  // namespace npuc
