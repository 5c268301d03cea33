#pragma once

#include <optional>

#include "core/ir/graph.h"
#include "validate/distribution.h"

// One tensor's values in the types and layouts of two graphs.
namespace npuc::validation {

// How a graph holds real numbers: under an encoding, in half precision, or as they are.
struct Storage {
  std::optional<Encoding> encoding;
  bool is_half = false;

  bool rounds() const { return encoding || is_half; }

  // The values that it can hold. Of an encoding with several scales, those that some element can.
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

// A tensor that lies as `from` says, laid out as `to` says, with that shape. An encoding is undone first.
Tensor laid_out(const Tensor& tensor, const Origin& from, const Origin& to, const Shape& shape);

// The same few thousand elements of a source tensor, whatever the layout that it is given in.
std::vector<float> fingerprint(const Tensor& tensor, const Origin& origin);

}  // namespace npuc::validation
