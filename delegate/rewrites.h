#pragma once

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"
#include "delegate/target/target.h"

// The layout and int64 rewrites. Each is in the file of its name, which opens with what it does and why that holds.
namespace npuc::delegate {

RewriteResult to_channels_last(const Graph& graph, const Node& node);
RewriteResult widen_transpose(const Graph& graph, const Node& node);
RewriteResult transpose_as_reshape(const Graph& graph, const Node& node);
RewriteResult fold_transpose_into_linear(const Graph& graph, const Node& node);
bool cancel_transposes(Graph& graph, const Target& target);
bool narrow_int64(Graph& graph, const Target& target);

// Whether the node is a Reshape that flattens for a FullyConnected, such that fold_transpose_into_linear() could remove
// a Transpose of the inner axes before it.
bool flattens_into_linear(const Graph& graph, const Node& node);

}  // namespace npuc::delegate
