// ONNX Runtime merges Q, DQ, Q, DQ of one type into a pair with an encoding of its own making, after which HTP misreads
// the next op's bias. A fence does the converting instead, and keeps the pairs apart. Exact.
#include <optional>

#include "core/ir/ops/conversion.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_fence_convert(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Convert>() || graph.constant(node.input()) != nullptr) return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(node.input());
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!from || !to || from == to || from->dtype != to->dtype || size_of(to->dtype) > 2) return kNoMatch;
  if (!from->is_per_tensor() || !to->is_movable()) return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), add_fence(patch, node.input(), *to))
      .say("a Convert within {} became a Max with the lowest value", name_of(to->dtype));
}

}  // namespace

const Workaround& fence_convert() {
  static constexpr Workaround kWorkaround{
      .name = "fence-convert", .wheel = "2.7.0", .rewrite = rewrite_fence_convert, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
