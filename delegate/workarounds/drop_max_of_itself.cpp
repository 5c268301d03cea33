// An 8-bit Max or Min of a tensor with itself is miscomputed if a ConvTranspose writes that tensor and it is also a
// graph output. Such an op only changes the encoding, and a fence does that instead. Exact.
#include <optional>

#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_drop_max_of_itself(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_binary(&node, Kind::kMax) && !is_binary(&node, Kind::kMin)) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  if (node.input(0) != node.input(1) || !encoding || !encoding->is_movable()) return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), add_fence(patch, node.input(), *encoding))
      .say("a {} of a tensor with itself became a Max with the lowest value", node.op.label());
}

}  // namespace

const Workaround& drop_max_of_itself() {
  static constexpr Workaround kWorkaround{
      .name = "drop-max-of-itself", .wheel = "2.7.0", .rewrite = rewrite_drop_max_of_itself, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
