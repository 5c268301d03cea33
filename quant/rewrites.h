#pragma once

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"
#include "delegate/target/target.h"

// Rewrites on encodings. Each is in the file of its name, which opens with what it does and why that holds.
namespace npuc::quant {

// Bringing Q/DQ into the types. The canonicalizer runs these among its own.
RewriteResult fold_qdq(const Graph& graph, const Node& node);
RewriteResult remove_redundant_convert(const Graph& graph, const Node& node);
RewriteResult propagate_encodings(const Graph& graph, const Node& node);
RewriteResult fold_reinterpret(const Graph& graph, const Node& node);
RewriteResult cast_as_encoding(const Graph& graph, const Node& node);

// Exact steps towards the forms that HTP has.
std::optional<Tensor> encoded_exactly(const Tensor& constant, DataType dtype);  // If one scale fits all values.
RewriteResult encode_exact_constants(const Graph& graph, const Node& node);
RewriteResult split_mixed_op(const Graph& graph, const Node& node);
RewriteResult split_requantizing_view(const Graph& graph, const Node& node);
RewriteResult match_widths(const Graph& graph, const Node& node);
RewriteResult move_slope_last(const Graph& graph, const Node& node);

// Repairs.
RewriteResult repair_fixed_output(const Graph& graph, const Node& node);
RewriteResult repair_asymmetric_operand(const Graph& graph, const Node& node);
RewriteResult repair_wide_operand(const Graph& graph, const Node& node, const Target& target);
RewriteResult repair_bias(const Graph& graph, const Node& node);

// In edge_encodings.cpp
bool move_encodings_to_edges(Graph& graph, Report& report);
RewriteResult fold_constant_convert(const Graph& graph, const Node& node);
void name_quantized_copies(Graph& graph);

// The same as repair_bias, for a float bias alone.
RewriteResult encode_float_bias(const Graph& graph, const Node& node);

}  // namespace npuc::quant
