#pragma once

#include <vector>

#include "validate/device/tracer.h"

namespace npuc::device {

// A plan for simulating a graph in pieces, when it is too slow to simulate whole.
struct Coverage {
  struct Piece {
    Stretch nodes;  // `own`, and a few nodes before them that they may be fused with.
    Stretch own;
  };

  std::vector<Piece> novel;    // These cover each distinct op, with its types and neighbours, once.
  std::vector<Piece> repeats;  // The same ops and shapes as earlier ones, with other weights and encodings.
};

// No piece takes much over `most_seconds`, unless it is one op.
Coverage plan_coverage(const Graph& graph, double most_seconds);

}  // namespace npuc::device
