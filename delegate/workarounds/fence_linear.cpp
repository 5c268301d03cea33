// HTP merges a FullyConnected with the Reshapes around it. If they lead to rank 5, that is miscomputed or crashes
// whenever the last two axes have one size. In float between two Transposes, as in Swin's windows, it is refused. A
// fence after the op prevents both. Exact.
#include <algorithm>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool follows_reshaped_transpose(const Graph& graph, ValueId value) {
  const Node* reshape = graph.producer_if<ops::Reshape>(value);
  return reshape != nullptr && (graph.producer_if<ops::Transpose>(reshape->input()) != nullptr ||
                                follows_reshaped_transpose(graph, reshape->input()));
}

bool is_reshaped_into_a_fault(const Graph& graph, ValueId value, bool watches_transposes) {
  return std::ranges::any_of(graph.uses(value), [&](Use use) {
    const Node& reader = graph.node(use.node);
    if (reader.op.is<ops::Transpose>()) return watches_transposes;
    return reader.op.is<ops::Reshape>() && (graph.type(reader.output()).rank() == 5 ||
                                            is_reshaped_into_a_fault(graph, reader.output(), watches_transposes));
  });
}

RewriteResult rewrite_fence_linear(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::FullyConnected>()) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  const bool watches_transposes = !output.encoding && follows_reshaped_transpose(graph, node.input());
  if (!moves_exactly(output) || !is_reshaped_into_a_fault(graph, node.output(), watches_transposes)) return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), add_fence(patch, patch.add(node.op, node.inputs, output.encoding)))
      .say("a Max with the lowest value keeps FullyConnected apart from the Reshape after it");
}

}  // namespace

const Workaround& fence_linear() {
  static constexpr Workaround kWorkaround{
      .name = "fence-linear", .wheel = "2.7.0", .rewrite = rewrite_fence_linear, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
