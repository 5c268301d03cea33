#pragma once

#include <variant>
#include <vector>

#include "core/rewrite/rewrite.h"

namespace npuc::canonical {

// x * scale + shift, with an entry for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;

  bool scales() const;
  bool shifts() const;
};

// The x of a Mul, Add, Sub or Div with one constant operand, or of a BatchNorm.
std::optional<ValueId> affine_input(const Graph& graph, const Node& node);

// What such a node does along this axis of x, or why that is not affine in each channel.
std::variant<Declined, Affine> as_affine(const Graph& graph, const Node& node, int64_t channel_axis);

// The bias of a weighted op, which must be constant or absent.
std::vector<double> bias_values(const Graph& graph, const Node& node, int64_t channels);

// Nothing if a value is not finite as a float.
std::optional<Tensor> finite_tensor(const Shape& shape, std::span<const double> values);

}  // namespace npuc::canonical
