#pragma once

#include <optional>

#include "core/ir/tensor.h"

// Reshapes and transposes constants, with their stored values and encodings intact.
namespace npuc {

Tensor transposed(const Tensor& tensor, const Ints& permutation);

// Shares the bytes. Nothing if the encoding does not survive.
std::optional<Tensor> reshaped(const Tensor& tensor, const Shape& shape);

// The same Transpose on the fewest axes: without those of size 1, and with neighbours that stay together merged.
struct Shuffle {
  Shape shape;
  Ints permutation;
};
Shuffle coalesced(const Shape& shape, const Ints& permutation);

}  // namespace npuc
