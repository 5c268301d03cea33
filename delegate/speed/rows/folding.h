#pragma once

#include <cstdint>

#include "delegate/speed/rows/stack.h"

// Decides whether a stack is worth folding into rows, and into what shape. time_into_rows.cpp defines the terms.
namespace npuc::speed {

struct Folding {
  int64_t rows = 1;  // 1 leaves the stack as it is.
  int64_t unit = 0;  // The pitch of a member whose rate is 1.
};

Folding folding_into(const Graph& graph, const Stack& stack, int64_t rows);
Folding best_folding(const Graph& graph, const Stack& stack);

}  // namespace npuc::speed
