#pragma once

#include <vector>

#include "validate/device/tracer.h"

namespace npuc::device {

// How to go through a graph that is too slow to simulate whole.
struct Coverage {
  struct Piece {
    Stretch nodes;  // With a few of those before it, which it may be fused with.
    Stretch own;
  };

  std::vector<Piece> novel;    // These hold every op once, as it stands among its neighbours.
  std::vector<Piece> repeats;  // The same ops and shapes as earlier ones, with other weights and encodings.
};

// No piece takes much over `most_seconds`, unless it is one op.
Coverage plan_coverage(const Graph& graph, double most_seconds);

}  // namespace npuc::device
