#pragma once

#include <cstdint>

#include "delegate/speed/draft.h"

// Passes that make the shipped graph faster on HTP. Each keeps the bits of a quantized graph, adds only ops that are
// legal on the target, and leaves alone what is pinned to the CPU. Their limits come from Qualcomm's cycle estimate;
// docs/npu-speed.md has the method.
namespace npuc::speed {

// `rows` is the height of the folded tensors. With 0, each stack gets the height that suits its length.
bool time_into_rows(Graph& graph, Report& report, const Target& target, int64_t rows);

std::optional<Faster> shuffle_into_weights(Draft& draft, const Node& node);
std::optional<Faster> shuffle_as_conv(Draft& draft, const Node& node);
std::optional<Faster> lift_channels_last(Draft& draft, const Node& node);
std::optional<Faster> elu_channels_last(Draft& draft, const Node& node);
std::optional<Faster> integer_norm(Draft& draft, const Node& node);
std::optional<Faster> group_queries(Draft& draft, const Node& node);
std::optional<Faster> keep_queries_grouped(Draft& draft, const Node& node);
// Without `always`, splits only where that is known to be faster.
std::optional<Faster> split_heads(Draft& draft, const Node& node, bool always);
std::optional<Faster> put_keys_first(Draft& draft, const Node& node);

// put_keys_first() as an early rewrite, before the repair that makes a 16-bit second operand symmetric. That repair
// then rounds the queries and not the keys.
RewriteResult put_keys_first_before_repair(const Graph& graph, const Node& node);

// Whether a MatMul's second operand repeats its heads, in copies that group_queries() would remove.
bool has_copied_heads(const Graph& graph, const Node& product);

}  // namespace npuc::speed
