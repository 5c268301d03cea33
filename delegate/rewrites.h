#pragma once

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"
#include "delegate/target/target.h"

// Each is in the file of its name, which opens with what it does and why that holds.
namespace npuc::delegate {

RewriteResult to_channels_last(const Graph& graph, const Node& node);
RewriteResult widen_transpose(const Graph& graph, const Node& node);
RewriteResult transpose_as_reshape(const Graph& graph, const Node& node);
RewriteResult fold_transpose_into_linear(const Graph& graph, const Node& node);
bool cancel_transposes(Graph& graph, const Target& target);
bool narrow_int64(Graph& graph, const Target& target);

// Whether the node is a Reshape before which fold_transpose_into_linear would dissolve a Transpose of the inner axes.
bool flattens_into_linear(const Graph& graph, const Node& node);

}  // namespace npuc::delegate
