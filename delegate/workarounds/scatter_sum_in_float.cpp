// A quantized ScatterElements that adds is accepted and miscomputed if its tensors differ in their encodings. So it
// becomes a float op. HTP refuses that form, and whoever runs the ONNX leaves it to the CPU, as npuc does. Exact.
#include "core/ir/ops/indexing.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_scatter_sum_in_float(const Graph& graph, const Node& node, const Target& target) {
  const auto* scatter = node.op.get_if<ops::ScatterElements>();
  if (scatter == nullptr || scatter->reduction != ops::ScatterReduction::kAdd || !graph.encoding(node.output()) ||
      is_legal(target, graph, node))
    return kNoMatch;
  return in_float(graph, node).say("HTP miscomputes a quantized ScatterElements that adds, so it runs in float");
}

}  // namespace

const Workaround& scatter_sum_in_float() {
  static constexpr Workaround kWorkaround{
      .name = "scatter-sum-in-float", .wheel = "2.7.0", .rewrite = rewrite_scatter_sum_in_float};
  return kWorkaround;
}

}  // namespace npuc::workarounds
