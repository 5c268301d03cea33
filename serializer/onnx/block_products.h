#pragma once

#include "core/ir/graph.h"

// Qualcomm's provider runs 4-bit blocks in fp16, at twice the cycles, unless it is told to find LPBQ in their scales.
// It does that for a MatMul and not for a Gemm, and rounds the scales that do not fit.
namespace npuc {

// Whether the node is a FullyConnected that loses nothing by that. It is then written as a MatMul.
bool is_integer_block_product(const Graph& graph, const Node& node);

// Whether the graph has such a node, and no other blocks that the provider would round.
bool wants_integer_blocks(const Graph& graph);

}  // namespace npuc
