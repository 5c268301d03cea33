// HTP stores a Pad's value under the encoding of the input, so a value that only the output's encoding can hold is
// lost. The input takes the output's encoding first. Exact.
#include <optional>

#include "core/ir/ops/movement.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_convert_before_pad(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const auto* pad = node.op.get_if<ops::Pad>();
  if (pad == nullptr || pad->mode != ops::Pad::Mode::kConstant || pad->value == 0) return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(node.input());
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!from || !to || from == to || !from->is_movable() || !to->is_movable()) return kNoMatch;
  Patch patch(graph, node);
  return with_input(patch, node, 0, patch.convert(node.input(), to))
      .say("the input of Pad takes the output's encoding first, which holds the value {}", pad->value);
}

}  // namespace

const Workaround& convert_before_pad() {
  static constexpr Workaround kWorkaround{
      .name = "convert-before-pad", .wheel = "2.7.0", .rewrite = rewrite_convert_before_pad};
  return kWorkaround;
}

}  // namespace npuc::workarounds
