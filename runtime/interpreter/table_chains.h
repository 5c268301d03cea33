#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/ir/program.h"

// x * Sigmoid(x), or a Gelu written out, is a function of one quantized tensor, which has at most 65536 values. So the
// whole chain is one table, made by running the reference on each of them: the same bits, in one pass over memory.
namespace npuc::interpreter {

struct TableChain {
  ValueId root;
  std::vector<NodeId> nodes;  // In order. They read only the root, each other, and constants of one element.
};

struct TableChains {
  std::unordered_map<NodeId, TableChain> by_last_node;
  std::unordered_set<NodeId> hidden;  // The other nodes of the chains. Nothing else reads them.
};

// With `in_half`, float constants will be rounded, so nodes that read one are left alone.
TableChains find_table_chains(const Graph& graph, const Partition& partition, bool in_half);

// The chain's result for each stored value of its root, by its bits.
Tensor tabulate(const Graph& graph, std::span<const NodeId> chain);

}  // namespace npuc::interpreter
