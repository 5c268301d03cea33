// At 16 bits, HTP fuses Tanh(a) * Sigmoid(b), WaveNet's gate, and miscomputes that at many shapes. A fence after the
// Tanh keeps the ops apart. Exact.
#include "core/ir/ops/elementwise.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_fence_gate(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_binary(&node, Kind::kMul)) return kNoMatch;
  const auto comes_from = [&](size_t slot, ops::Unary::Kind kind) {
    return is_unary(graph.producer(behind_views(graph, node.input(slot))), kind);
  };
  for (const size_t slot : {0, 1}) {
    const TensorType& type = graph.type(node.input(slot));
    if (!type.encoding || size_of(type.dtype) != 2 || !moves_exactly(type)) continue;
    if (!comes_from(slot, ops::Unary::Kind::kTanh) || !comes_from(1 - slot, ops::Unary::Kind::kSigmoid)) continue;
    Patch patch(graph, node);
    return with_input(patch, node, slot, add_fence(patch, node.input(slot)))
        .say("a Max with the lowest value keeps a 16-bit Tanh apart from its product with a Sigmoid");
  }
  return kNoMatch;
}

}  // namespace

const Workaround& fence_gate() {
  static constexpr Workaround kWorkaround{
      .name = "fence-gate", .wheel = "2.7.0", .rewrite = rewrite_fence_gate, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
