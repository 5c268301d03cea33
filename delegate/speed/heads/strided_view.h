#pragma once

#include <optional>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::speed {

// A value as elements of an earlier one, however an exporter spelled the Reshapes, Transposes and Slices between them.
struct StridedView {
  ValueId base;
  int64_t offset = 0;
  Shape shape;
  Ints strides;                    // In elements of the base. That of an axis of size 1 means nothing.
  std::vector<const Node*> steps;  // Conversions, and arithmetic with one number, in order.

  // Whether its elements are, in order, those of the base that these sizes and strides reach from the first.
  bool has_order(const Shape& other_shape, const Ints& other_strides) const;
};

// The value as a view of each value on the way back through such nodes, the nearest first.
std::vector<StridedView> strided_views(const Graph& graph, ValueId value);

}  // namespace npuc::speed
