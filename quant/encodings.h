#pragma once

#include <optional>

#include "core/rewrite/patch.h"

// Helpers on encodings that several rewrites share.
namespace npuc::quant {

bool is_quantize(const Graph& graph, const Node& node);
bool is_dequantize(const Graph& graph, const Node& node);

// Per tensor, and such that a value survives DQ then Q. Only these move from one tensor to another.
bool is_movable(const std::optional<Encoding>& encoding);

// How many of the node's inputs hold the values that it selects from.
size_t selected_inputs(const Node& node);

// Whether the op selects values and never fills in a zero, whose stored value would depend on the encoding.
bool only_moves_stored_values(const Op& op);

// Whether the input is a weight, a bias or a statistic: one that HTP does not hold to the activations' type.
bool is_parameter(const Node& node, size_t slot);

// The one encoding that HTP gives the output of this op, if it forces one at this type.
std::optional<Encoding> fixed_output_encoding(const Op& op, DataType dtype);

// The encoding that HTP assumes of a weighted op's bias: int32, at input scale x weight scale. Nothing if the data and
// the weight are not encoded in a form that has one.
std::optional<Encoding> bias_encoding(const Op& op, const TensorType& data, const TensorType& weight);

// The node in float, with a Dequantize on each encoded input and a Quantize on each encoded output. Exact.
Patch as_float_island(const Graph& graph, const Node& node);

}  // namespace npuc::quant
