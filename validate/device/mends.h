#pragma once

#include <span>
#include <string_view>

#include "core/rewrite/rewrite.h"

namespace npuc::device {

// Another way to compute a node, tried when the simulator shows a fault. A mend knows nothing of the fault; the
// simulator says whether it helps.
struct Mend {
  std::string_view name;
  std::string_view deed;                                           // "it runs in fp16"
  RewriteResult (*rewrite)(const Graph& graph, const Node& node);  // Null for the move to the CPU.
  bool is_for_cpu_nodes = false;

  bool is_cpu() const { return rewrite == nullptr; }

  // Tells whether any of the nodes changed. The ids of all others stay.
  bool apply(Graph& graph, std::span<const NodeId> nodes, const std::string& symptom) const;
};

// Cheapest first.
std::span<const Mend> all_mends();

const Mend& fence_mend();

}  // namespace npuc::device
