// ONNX Runtime would move a quantized Transpose past the Slices that split it, as in a fused query, key and value
// projection, and leave one on bare integers, which HTP refuses. With the Slices first there is nothing to move. Exact.
#include <algorithm>
#include <optional>

#include "core/ir/ops/movement.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_slice_before_transpose(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Transpose>()) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  const auto is_plain_slice = [&](Use use) {
    const Node& reader = graph.node(use.node);
    return reader.op.is<ops::Slice>() && reader.cpu_reason.empty() && graph.encoding(reader.output()) == encoding;
  };
  if (!encoding || !encoding->is_per_tensor() || graph.encoding(node.output()) != encoding ||
      graph.uses(node.output()).size() < 2 || !std::ranges::all_of(graph.uses(node.output()), is_plain_slice))
    return kNoMatch;

  Patch patch(graph, node);
  const Ints back = inverse(node.op.get<ops::Transpose>().permutation);
  for (const Use use : graph.uses(node.output())) {
    const Node& reader = graph.node(use.node);
    const auto& slice = reader.op.get<ops::Slice>();
    const ops::Slice before{permuted(slice.starts, back), permuted(slice.steps, back), permuted(slice.sizes, back)};
    patch.credit(reader).rebuild(reader, node.op, {patch.add(before, {node.input()}, encoding)});
  }
  return patch.say("the Slices that split a quantized Transpose come before it");
}

}  // namespace

const Workaround& slice_before_transpose() {
  static constexpr Workaround kWorkaround{
      .name = "slice-before-transpose", .wheel = "2.4.0", .rewrite = rewrite_slice_before_transpose};
  return kWorkaround;
}

}  // namespace npuc::workarounds
