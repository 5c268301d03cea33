#pragma once

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"
#include "delegate/target/target.h"

// The canonicalizer's rewrites. Each is in the file of its name, which opens with what it does and why that holds.
namespace npuc::canonical {

// Tidying
RewriteResult fold_constants(const Graph& graph, const Node& node, int64_t& room);  // The bytes that it may add.
RewriteResult remove_copy(const Graph& graph, const Node& node, bool keep_at_edges);
RewriteResult remove_nan_guard(const Graph& graph, const Node& node);
RewriteResult scatter_to_concat(const Graph& graph, const Node& node);

// Fusing
RewriteResult fuse_activation(const Graph& graph, const Node& node);
RewriteResult fuse_layer_norm(const Graph& graph, const Node& node);
RewriteResult fuse_softmax(const Graph& graph, const Node& node);
RewriteResult fuse_pad_into_pool(const Graph& graph, const Node& node);
RewriteResult fuse_channel_shuffle(const Graph& graph, const Node& node);
RewriteResult matmul_to_linear(const Graph& graph, const Node& node);
RewriteResult remove_linear_views(const Graph& graph, const Node& node);
RewriteResult fold_affine_after(const Graph& graph, const Node& node);
RewriteResult fold_affine_before(const Graph& graph, const Node& node);
RewriteResult fold_pad_into_conv(const Graph& graph, const Node& node);
RewriteResult fuse_clamp(const Graph& graph, const Node& node);

// Making legal
RewriteResult lift_1d(const Graph& graph, const Node& node);
bool cancel_squeezes(Graph& graph, Report& report);
RewriteResult dilate_kernel(const Graph& graph, const Node& node);
RewriteResult ungroup_deconv(const Graph& graph, const Node& node);
// ungroup_deconv() for any grouped ConvTranspose, for use before the quantizer gives it per-channel scales.
RewriteResult ungroup_any_deconv(const Graph& graph, const Node& node);
RewriteResult even_deconv_3d(const Graph& graph, const Node& node);

}  // namespace npuc::canonical
