// Qualcomm's compiler folds a constant that is added after a quantized ConvTranspose into its bias, wrongly, unless the
// constant is the Add's first operand. So the operands are swapped. Exact.
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

// Skips any ops without weights in between, since Qualcomm's compiler looks past many of them.
bool follows_transposed_conv(const Graph& graph, ValueId value) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* producer = graph.producer(value);
    if (producer == nullptr || producer->inputs.empty()) return false;
    if (ops::is_weighted(producer->op)) return producer->op.is<ops::ConvTranspose>();
    value = producer->input(graph.constant(producer->input(0)) != nullptr ? producer->inputs.size() - 1 : 0);
  }
  return false;
}

RewriteResult rewrite_addend_first(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_binary(&node, Kind::kAdd) || !graph.encoding(node.output())) return kNoMatch;
  if (graph.constant(node.input(1)) == nullptr || !follows_transposed_conv(graph, node.input(0))) return kNoMatch;
  return Patch(graph, node)
      .rebuild(node, node.op, {node.input(1), node.input(0)})
      .say("an Add after a ConvTranspose has its constant first");
}

}  // namespace

const Workaround& addend_first() {
  static constexpr Workaround kWorkaround{.name = "addend-first", .wheel = "2.7.0", .rewrite = rewrite_addend_first};
  return kWorkaround;
}

}  // namespace npuc::workarounds
