// A 16-bit HardSigmoid with a negative alpha is miscomputed. So alpha is negated, and the input becomes 0 - x. Exact:
// the negated values have the mirrored encoding.
#include <optional>

#include "core/ir/ops/elementwise.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_rising_hard_sigmoid(const Graph& graph, const Node& node, const Target& target) {
  if (!is_unary(&node, ops::Unary::Kind::kHardSigmoid) || !needs_workaround(target, graph, node)) return kNoMatch;
  std::optional<Encoding> mirrored = graph.encoding(node.input());
  if (!mirrored || !mirrored->is_movable()) return kNoMatch;
  mirrored->zero_point[0] = static_cast<int32_t>(mirrored->min() + mirrored->max() - mirrored->zero_point[0]);
  ops::Unary rising = node.op.get<ops::Unary>();
  rising.alpha = -rising.alpha;
  Patch patch(graph, node);
  const ValueId negated = add_binary(patch, Kind::kSub, add_scalar(patch, 0, mirrored), node.input(), mirrored);
  return patch.rebuild(node, rising, {negated}).say("a falling HardSigmoid became a rising one of -x");
}

}  // namespace

const Workaround& rising_hard_sigmoid() {
  static constexpr Workaround kWorkaround{
      .name = "rising-hard-sigmoid", .wheel = "2.7.0", .rewrite = rewrite_rising_hard_sigmoid};
  return kWorkaround;
}

}  // namespace npuc::workarounds
