// Qualcomm's compiler merges a Cast from float to an integer with the Cast after it. If the second goes to int64, the
// result is then rounded, not truncated; if it goes back to float, the result keeps its fraction. A fence keeps the two
// apart. Exact.
#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_fence_cast(const Graph& graph, const Node& node, const Target& target) {
  const auto* cast = node.op.get_if<ops::Cast>();
  if (cast == nullptr || graph.type(node.input()).dtype != DataType::kFloat32) return kNoMatch;
  if ((cast->to != DataType::kInt32 && cast->to != DataType::kUInt8) || !target.has_fp16) return kNoMatch;
  const auto is_cast = [](const Node* reader) {
    return reader->op.is<ops::Cast>() || reader->op.is<ops::Reinterpret>();
  };
  if (std::ranges::none_of(readers_past_views(graph, node.output()), is_cast)) return kNoMatch;

  Patch patch(graph, node);
  patch.say("a Max with the lowest value keeps two Casts apart");
  if (cast->to == DataType::kInt32)
    return patch.replace(node.output(), add_fence(patch, patch.add(node.op, node.inputs)));

  // A Cast to uint8 goes through int32, since HTP has no Max of bytes, and casts them to float wrongly. The Clamp is
  // needed because a Cast from float saturates, and one from int32 does not.
  const ValueId bounded = patch.add(ops::Clamp{{0, 255}}, node.inputs);
  const ValueId whole = add_fence(patch, patch.add(ops::Cast{DataType::kInt32}, {bounded}));
  for (const Use use : graph.uses(node.output())) {
    const Node& reader = graph.node(use.node);
    if (reader.op.is<ops::Cast>()) patch.credit(reader).rebuild(reader, reader.op, {whole});
  }
  return patch.replace(node.output(), patch.add(node.op, {whole}));
}

}  // namespace

const Workaround& fence_cast() {
  static constexpr Workaround kWorkaround{
      .name = "fence-cast", .wheel = "2.7.0", .rewrite = rewrite_fence_cast, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
