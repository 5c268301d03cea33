// A weight whose last block is shorter than the others is miscomputed. It gets smaller blocks that divide the axis,
// each with the scale of the block that it came from. Exact.
#include <numeric>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kBlockMultiple = 8;

RewriteResult rewrite_whole_blocks(const Graph& graph, const Node& node, const Target& target) {
  const Tensor* weight = ops::is_weighted(node.op) ? graph.constant(node.input(1)) : nullptr;
  if (!target.has_fp16 || weight == nullptr || !weight->type.encoding) return kNoMatch;
  const Encoding& given = *weight->type.encoding;
  if (!given.is_per_block() || !given.axis || given.expansion) return kNoMatch;
  const Shape& shape = weight->type.shape;
  const int64_t block = std::gcd(given.block_size, shape[*given.axis]);
  if (block == given.block_size || block % kBlockMultiple != 0) return kNoMatch;

  Encoding smaller{.dtype = given.dtype, .bits = given.bits, .axis = given.axis, .block_size = block};
  const Shape parts = around_axis(shape, *given.axis);
  for (int64_t line = 0; line < parts[0] * parts[1]; line += block) {
    for (int64_t inner = 0; inner < parts[2]; ++inner) {
      const size_t index = given.scale_index(shape, line * parts[2] + inner);
      smaller.scale.push_back(given.scale[index]);
      smaller.zero_point.push_back(given.zero_point[index]);
    }
  }
  Patch patch(graph, node);
  const ValueId result =
      patch.constant({weight->type.encoded_as(smaller), weight->data}, graph.value_name(node.input(1)));
  return with_input(patch, node, 1, result)
      .say("blocks of {} do not divide {} channels, so they became blocks of {}", given.block_size, parts[1], block);
}

}  // namespace

const Workaround& whole_blocks() {
  static constexpr Workaround kWorkaround{.name = "whole-blocks", .wheel = "2.7.0", .rewrite = rewrite_whole_blocks};
  return kWorkaround;
}

}  // namespace npuc::workarounds
