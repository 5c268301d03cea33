// LPBQ's two levels of scales are refused, or miscomputed beside a float bias. A target with fp16 takes their products,
// one float scale for each block. Exact.
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite(const Graph& graph, const Node& node, const Target& target) {
  const Tensor* weight = node.inputs.size() > 1 ? graph.constant(node.input(1)) : nullptr;
  if (!target.has_fp16 || weight == nullptr || !weight->type.encoding || !weight->type.encoding->expansion)
    return kNoMatch;
  Encoding flat = *weight->type.encoding;
  flat.expansion.reset();
  Patch patch(graph, node);
  const ValueId result = patch.constant({weight->type.encoded_as(flat), weight->data}, graph.value_name(node.input(1)));
  return with_input(patch, node, 1, result).say("the two levels of block scales became one float scale for each block");
}

}  // namespace

const Workaround& flatten_block_scales() {
  static constexpr Workaround kWorkaround{.name = "flatten-block-scales", .wheel = "2.7.0", .rewrite = rewrite};
  return kWorkaround;
}

}  // namespace npuc::workarounds
