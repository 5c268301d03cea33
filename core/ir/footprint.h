#pragma once

#include "core/ir/graph.h"
#include "core/support/memory_limit.h"

// The memory that a graph's tensors would take, known before any is taken.
namespace npuc {

// Of every input and result at once, as real numbers. It stops growing at 2^56.
int64_t activation_bytes(const Graph& graph);

// Names the first input or node whose tensor alone is over the limit.
void refuse_huge_tensors(const Graph& graph, const MemoryLimit& limit);

}  // namespace npuc
