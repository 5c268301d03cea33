#pragma once

#include <optional>

#include "core/ir/graph.h"
#include "validate/distribution.h"

// Converts a tensor's values between the types and layouts of two graphs.
namespace npuc::validation {

// How a graph holds real numbers: under an encoding, in half precision, or as they are.
struct Storage {
  std::optional<Encoding> encoding;
  bool is_half = false;

  bool rounds() const { return encoding || is_half; }

  // The range of values that it can hold. With several scales, the range that covers them all.
  Extent range() const;

  // Takes real values, and gives the nearest that it holds.
  Tensor hold(const Tensor& real) const;

  bool operator==(const Storage&) const = default;
};

bool holds_reals(const TensorType& type);

// Dequantized or cast, as need be.
Tensor as_float32(const Tensor& tensor);

// Quantized, dequantized or cast. Plain integers are taken as stored values if the type has an encoding.
Tensor converted(const Tensor& tensor, const TensorType& type);

// Rearranges a tensor from the layout `from` to the layout `to` and this shape. An encoded tensor is dequantized first.
Tensor laid_out(const Tensor& tensor, const Origin& from, const Origin& to, const Shape& shape);

// Samples a few thousand elements of a source tensor, for quick comparison. They are the same ones in any layout.
std::vector<float> fingerprint(const Tensor& tensor, const Origin& origin);

}  // namespace npuc::validation
