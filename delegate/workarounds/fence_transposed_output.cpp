// Where an output is the stored integers of a Transpose, ONNX Runtime moves the Transpose past the last Quantize, and
// HTP refuses one on bare integers. A fence after it stops that. Exact.
#include "core/ir/ops/movement.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Transpose>() || !graph.is_output(node.output())) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  if (!output.encoding || output.encoding->dtype != DataType::kUInt16 || !moves_exactly(output)) return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), add_fence(patch, patch.add(node.op, node.inputs, output.encoding)))
      .say("a Max with the lowest value keeps a Transpose apart from the output");
}

}  // namespace

const Workaround& fence_transposed_output() {
  static constexpr Workaround kWorkaround{
      .name = "fence-transposed-output", .wheel = "2.7.0", .rewrite = rewrite, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
