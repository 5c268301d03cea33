// HTP refuses a quantized GroupNormalization, and an 8-bit RMSNorm whose scale has 16 bits. Those run in float. Exact.
#include "core/ir/ops/normalization.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool is_refused(const Graph& graph, const Node& node) {
  if (const auto* norm = node.op.get_if<ops::GroupNorm>())
    return norm->groups != graph.type(node.input(1)).elements();  // Otherwise it is InstanceNormalization.
  const auto* norm = node.op.get_if<ops::LayerNorm>();
  return norm != nullptr && norm->rms &&
         size_of(graph.type(node.input(1)).dtype) > size_of(graph.type(node.input()).dtype);
}

RewriteResult rewrite_norm_in_float(const Graph& graph, const Node& node, const Target& target) {
  if (!target.has_fp16 || !graph.encoding(node.output()) || !is_refused(graph, node)) return kNoMatch;
  return in_float(graph, node).say("HTP refuses this quantized {}, so it runs in float", node.op.label());
}

}  // namespace

const Workaround& norm_in_float() {
  static constexpr Workaround kWorkaround{.name = "norm-in-float", .wheel = "2.7.0", .rewrite = rewrite_norm_in_float};
  return kWorkaround;
}

}  // namespace npuc::workarounds
