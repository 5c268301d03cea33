#pragma once

#include "core/ir/graph.h"

// Predicates on the nodes of the float graph or the quantized one.
namespace npuc::validation {

// A Reshape or a Transpose.
bool is_view(const Node& node);

// A convolution or a matrix product.
bool multiplies(const Node& node);

// The node that reads the value, after any views, if there is only one.
const Node* sole_reader_past_views(const Graph& graph, ValueId value);

}  // namespace npuc::validation
