// HTP refuses a quantized GroupNormalization, so it runs in float. Exact.
#include "core/ir/ops/normalization.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite(const Graph& graph, const Node& node, const Target& target) {
  const auto* norm = node.op.get_if<ops::GroupNorm>();
  if (norm == nullptr || !target.has_fp16 || !graph.encoding(node.output())) return kNoMatch;
  if (norm->groups == graph.type(node.input(1)).elements()) return kNoMatch;  // That is InstanceNormalization.
  return in_float(graph, node).say("HTP has no quantized GroupNorm, so it runs in float");
}

}  // namespace

const Workaround& group_norm_in_float() {
  static constexpr Workaround kWorkaround{.name = "group-norm-in-float", .wheel = "2.7.0", .rewrite = rewrite};
  return kWorkaround;
}

}  // namespace npuc::workarounds
