// At 16 bits, HTP merges Min(x, constant) and a later Max(x, constant) into a wrong clamp, even across a Transpose. It
// leaves alone a Min whose constant comes first, so the operands are swapped. Exact.
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_min_bound_first(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_binary(&node, Kind::kMin)) return kNoMatch;
  const TensorType& result = graph.type(node.output());
  const Tensor* bound = graph.constant(node.input(1));
  if (!result.encoding || size_of(result.dtype) != 2 || bound == nullptr || bound->type.elements() > 1 ||
      graph.constant(node.input(0)) != nullptr)
    return kNoMatch;
  return Patch(graph, node)
      .rebuild(node, node.op, {node.input(1), node.input(0)})
      .say("a 16-bit Min has its bound first");
}

}  // namespace

const Workaround& min_bound_first() {
  static constexpr Workaround kWorkaround{
      .name = "min-bound-first", .wheel = "2.7.0", .rewrite = rewrite_min_bound_first};
  return kWorkaround;
}

}  // namespace npuc::workarounds
