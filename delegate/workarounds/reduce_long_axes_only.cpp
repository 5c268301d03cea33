// A quantized reduction over several axes is miscomputed if one of them has a single element. So axes of size 1 are
// dropped from its list. Exact.
#include "core/ir/ops/reduction.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_reduce_long_axes_only(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Reduce>()) return kNoMatch;
  ops::Reduce shorter = node.op.get<ops::Reduce>();
  const auto is_short = [&](int64_t axis) { return graph.shape(node.input())[axis] == 1; };
  if (std::erase_if(shorter.axes, is_short) == 0 || shorter.axes.empty()) return kNoMatch;
  return Patch(graph, node)
      .rebuild(node, shorter, node.inputs)
      .say("{} leaves out its axes of size 1", node.op.label());
}

}  // namespace

const Workaround& reduce_long_axes_only() {
  static constexpr Workaround kWorkaround{
      .name = "reduce-long-axes-only", .wheel = "2.7.0", .rewrite = rewrite_reduce_long_axes_only};
  return kWorkaround;
}

}  // namespace npuc::workarounds
