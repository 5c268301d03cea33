#pragma once

#include "core/rewrite/rewrite.h"
#include "delegate/target/target.h"

// Rewrites of ops that HTP lacks into ones that it has. Each is in the file of its name, which opens with what it does
// and why that holds.
namespace npuc::delegate {

RewriteResult batch_norm_to_conv(const Graph& graph, const Node& node);
RewriteResult split_max_pool_3d(const Graph& graph, const Node& node);
RewriteResult expand_composite(const Graph& graph, const Node& node);
RewriteResult expand_float_mod(const Graph& graph, const Node& node, const Target& target);
RewriteResult move_bool_as_bytes(const Graph& graph, const Node& node);
RewriteResult move_axis_last(const Graph& graph, const Node& node);
RewriteResult reduce_rank(const Graph& graph, const Node& node, const Target& target);

// The part of reduce_rank() that handles gathers and scatters.
RewriteResult merge_indexed_axes(const Graph& graph, const Node& node);

}  // namespace npuc::delegate
