// A 4-bit weight with a single scale is refused if its op has a bias, or if that scale is per axis, for one output
// channel. The same values are stored in 8 bits. Exact.
#include <utility>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_widen_weight(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || !weight->type.encoding) return kNoMatch;
  Encoding encoding = *weight->type.encoding;
  if (encoding.bits >= 8 || encoding.scale.size() > 1) return kNoMatch;
  if (node.inputs.size() < 3 && !encoding.is_per_axis()) return kNoMatch;

  const int bits = std::exchange(encoding.bits, 8);
  Patch patch(graph, node);
  const ValueId wide =
      patch.constant({weight->type.encoded_as(encoding), weight->data}, graph.value_name(node.input(1)));
  return with_input(patch, node, 1, wide).say("a {}-bit weight with a single scale is stored in 8 bits", bits);
}

}  // namespace

const Workaround& widen_weight() {
  static constexpr Workaround kWorkaround{.name = "widen-weight", .wheel = "2.7.0", .rewrite = rewrite_widen_weight};
  return kWorkaround;
}

}  // namespace npuc::workarounds
