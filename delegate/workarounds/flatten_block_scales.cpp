// Qualcomm's compiler refuses LPBQ's two levels of scales, or miscomputes them beside a float bias. On a target with
// fp16 they are replaced by their products, one float scale for each block. Exact.
#include <algorithm>
#include <cmath>
#include <span>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_flatten_block_scales(const Graph& graph, const Node& node, const Target& target) {
  const Tensor* weight = node.inputs.size() > 1 ? graph.constant(node.input(1)) : nullptr;
  if (!target.has_fp16 || weight == nullptr || !weight->type.encoding || !weight->type.encoding->expansion)
    return kNoMatch;
  Encoding flat = *weight->type.encoding;
  flat.expansion.reset();
  Patch patch(graph, node);
  const ValueId result = patch.constant({weight->type.encoded_as(flat), weight->data}, graph.value_name(node.input(1)));
  return with_input(patch, node, 1, result).say("the two levels of block scales became one float scale for each block");
}

// The host's fast kernels need the two levels.
RewriteResult find_block_multipliers(const Graph& graph, const Node& node) {
  const bool is_plain_product = node.op.is<ops::FullyConnected>() && node.inputs.size() == 2;
  const Tensor* weight = is_plain_product ? graph.constant(node.input(1)) : nullptr;
  if (weight == nullptr || !weight->type.encoding || !graph.encoding(node.output())) return kNoMatch;
  Encoding encoding = *weight->type.encoding;
  if (!encoding.is_per_block() || encoding.expansion || encoding.axis != 1 || encoding.bits != 4 ||
      encoding.dtype != DataType::kInt8 || !encoding.is_symmetric())
    return kNoMatch;
  BlockExpansion expansion{.channel_axis = 0};
  const size_t blocks = encoding.scale.size() / weight->type.shape[0];
  for (size_t first = 0; first < encoding.scale.size(); first += blocks) {
    const std::span<const float> scales = std::span(encoding.scale).subspan(first, blocks);
    const float unit = expansion.channel_scale.emplace_back(std::ranges::max(scales) / 16);
    for (const float scale : scales) {
      const float multiple = std::round(scale / unit);
      if (!(multiple >= 1) || multiple * unit != scale) return kNoMatch;
      expansion.multiplier.push_back(static_cast<uint8_t>(multiple));
    }
  }
  encoding.expansion = std::move(expansion);
  Patch patch(graph, node);
  return with_input(patch, node, 1,
                    patch.constant({weight->type.encoded_as(encoding), weight->data}, graph.value_name(node.input(1))));
}

}  // namespace

const Workaround& flatten_block_scales() {
  static constexpr Workaround kWorkaround{.name = "flatten-block-scales",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_flatten_block_scales,
                                          .undo = find_block_multipliers};
  return kWorkaround;
}

}  // namespace npuc::workarounds
