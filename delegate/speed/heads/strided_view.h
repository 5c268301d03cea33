#pragma once

#include <optional>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::speed {

// Describes a value by an offset and strides into an earlier value, the base, however an exporter spelled the Reshapes,
// Transposes and Slices between them.
struct StridedView {
  ValueId base;
  int64_t offset = 0;
  Shape shape;
  Ints strides;                    // In elements of the base. That of an axis of size 1 means nothing.
  std::vector<const Node*> steps;  // The conversions and scalar arithmetic applied on the way, in order.

  // Whether the view has the same elements, in the same order, as one with this shape and these strides at offset 0.
  bool has_order(const Shape& other_shape, const Ints& other_strides) const;
};

// Walks back from the value through views and `steps`, and describes it as a view of each value on the way, the nearest
// first.
std::vector<StridedView> strided_views(const Graph& graph, ValueId value);

}  // namespace npuc::speed
