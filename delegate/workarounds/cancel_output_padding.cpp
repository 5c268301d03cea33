// HTP miscomputes a depthwise ConvTranspose with output padding. Output padding only gives back what the end pad crops,
// so both shrink by the same amount. Exact.
#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_cancel_output_padding(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::ConvTranspose>()) return kNoMatch;
  const auto& given = node.op.get<ops::ConvTranspose>();
  if (given.groups == 1 && graph.type(node.input(1)).shape[0] > 1) return kNoMatch;
  ops::ConvTranspose deconv = given;
  for (int64_t axis = 0; axis < deconv.window.rank(); ++axis) {
    const int64_t common = std::min(deconv.output_padding[axis], deconv.window.pads_end[axis]);
    deconv.output_padding[axis] -= common;
    deconv.window.pads_end[axis] -= common;
  }
  if (deconv.output_padding == given.output_padding) return kNoMatch;
  return Patch(graph, node).rebuild(node, deconv, node.inputs).say("output padding became a smaller end pad");
}

}  // namespace

const Workaround& cancel_output_padding() {
  static constexpr Workaround kWorkaround{
      .name = "cancel-output-padding", .wheel = "2.7.0", .rewrite = rewrite_cancel_output_padding};
  return kWorkaround;
}

}  // namespace npuc::workarounds
