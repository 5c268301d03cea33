#pragma once

#include <functional>
#include <vector>

#include "core/ir/graph.h"

// Moves Transposes, or Squeezes and Unsqueezes, through the ops between them until they meet and cancel.
//
// An op that can follow an AxisChange may work on either form of its tensors: as they are, or changed. A view is needed
// wherever a tensor is written in one form and read in the other. Choosing a form for each op so that the fewest views
// remain, and of those the smallest, is a minimum cut, which is solved exactly.
namespace npuc {

struct SweepOptions {
  // Which nodes may take the changed form, of those that can.
  std::function<bool(const Graph&, const Node&)> may_change = {};

  // Readers that take either form at no cost, because a later rewrite dissolves the view before them.
  std::function<bool(const Graph&, const Node&)> absorbs_view = {};

  // Between equally good choices, change as many ops as possible rather than as few.
  bool prefer_changed = false;
};

// The nodes that should take the changed form, in order. None if there is nothing to gain.
std::vector<NodeId> choose_nodes_to_change(const Graph& graph, const AxisChange& change, const SweepOptions& options);

// Gives those nodes the changed form, between views. view_passes() then cancels the views.
void change_nodes(Graph& graph, const AxisChange& change, const std::vector<NodeId>& nodes);

// The cost that the sweep minimizes. A view costs far more for being there than for its bytes, and a Transpose that
// moves no data costs next to nothing.
int64_t view_cost(const TensorType& input, const AxisChange& change);

}  // namespace npuc
