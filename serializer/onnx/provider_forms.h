#pragma once

#include "core/ir/graph.h"

namespace npuc::frontend {

// Whether a helper that only moves its elements can keep its encoding, if it has one, and change no value.
bool moves_exactly(const TensorType& type);

// Named after the node that it serves, which keeps its own name.
ValueId add_helper(Graph& graph, const Node& served, const Op& op, std::vector<ValueId> inputs,
                   const std::optional<Encoding>& encoding = {});

// The new node's result takes the place and the names of the old one's.
void rewrite_as(Graph& graph, const Node& node, const Op& op, std::vector<ValueId> inputs);

// Exact changes that only ONNX Runtime's QNN provider needs, and so only emitted ONNX gets.
void put_in_provider_forms(Graph& graph);

}  // namespace npuc::frontend
