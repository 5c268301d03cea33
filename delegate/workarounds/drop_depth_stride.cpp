// A 3-D convolution that strides along the depth is miscomputed if it takes only one step there. It gets the stride 1,
// on a Slice of what that step reads. Exact.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_drop_depth_stride(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Conv>()) return kNoMatch;
  ops::Conv conv = node.op.get<ops::Conv>();
  ops::Window& window = conv.window;
  if (window.rank() != 3 || window.strides[0] == 1 || graph.shape(node.output())[2] != 1) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const int64_t extent = window.extent(0, graph.shape(node.input(1))[2]);
  const int64_t depth = std::min(input.shape[2], extent - window.pads_begin[0]);
  if (depth <= 0 || !moves_exactly(input)) return kNoMatch;

  window.strides[0] = 1;
  window.pads_end[0] = extent - window.pads_begin[0] - depth;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  if (depth < input.shape[2])
    inputs[0] = patch.add(ops::Slice::along(input.shape, 2, 0, depth), {inputs[0]}, input.encoding);
  return patch.rebuild(node, conv, std::move(inputs)).say("a 3-D Conv of one step in depth has no stride there");
}

}  // namespace

const Workaround& drop_depth_stride() {
  static constexpr Workaround kWorkaround{
      .name = "drop-depth-stride", .wheel = "2.4.0", .rewrite = rewrite_drop_depth_stride};
  return kWorkaround;
}

}  // namespace npuc::workarounds
