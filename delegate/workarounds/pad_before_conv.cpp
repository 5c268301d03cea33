// A float convolution is miscomputed if its padding is as wide as its kernel. A Pad does the padding, followed by a
// fence, without which ONNX Runtime would fold it back into the convolution. Exact.
#include <utility>
#include <vector>

#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_pad_before_conv(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::Conv>() || graph.encoding(node.input()) || !needs_workaround(target, graph, node))
    return kNoMatch;
  ops::Conv conv = node.op.get<ops::Conv>();
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = add_fence(patch, add_spatial_pad(patch, inputs[0], conv.window));
  conv.window.pads_begin = conv.window.pads_end = Ints(conv.window.rank(), 0);
  return patch.rebuild(node, conv, std::move(inputs)).say("padding as wide as the kernel became a Pad");
}

}  // namespace

const Workaround& pad_before_conv() {
  static constexpr Workaround kWorkaround{
      .name = "pad-before-conv", .wheel = "2.7.0", .rewrite = rewrite_pad_before_conv};
  return kWorkaround;
}

}  // namespace npuc::workarounds
