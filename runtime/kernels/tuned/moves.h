#pragma once

#include <optional>
#include <vector>

#include "core/ir/op.h"

namespace npuc::kernels::tuned {

// A box of elements that goes from an input to the output. Offsets and strides are in elements.
struct Move {
  std::optional<size_t> input;  // None for a Pad's value.
  Shape shape;
  int64_t from = 0;
  Ints from_strides;
  int64_t to = 0;
  Ints to_strides;
};

// Moves that write each element of the op's output once, or none if the op is not of that kind.
std::vector<Move> moves_of(const Op& op, const Signature& signature);

}  // namespace npuc::kernels::tuned
