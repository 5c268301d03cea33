#pragma once

#include <optional>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::speed {

// Two products with a Softmax between them, and any scales, masks and conversions around it.
struct Attention {
  struct Step {
    const Node* node;
    size_t slot;  // The operand that holds the scores.
  };

  const Node* scores;
  std::vector<Step> steps;  // From `scores` to `mix`, in order. Nothing else reads their results.
  const Node* mix;          // The second product, which multiplies by the values.
};

std::optional<Attention> attention_ending_at(const Graph& graph, const Node& mix);

}  // namespace npuc::speed
