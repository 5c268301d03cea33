// A PRelu's slope with leading axes of size 1 is refused at 16 bits, beside a Transpose. It loses those axes. Exact.
#include <utility>

#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_trim_slope(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const Tensor* slope = is_binary(&node, Kind::kPrelu) ? graph.constant(node.input(1)) : nullptr;
  if (slope == nullptr || slope->type.rank() < 2 || slope->type.elements() != slope->type.shape.back()) return kNoMatch;
  if (!moves_exactly(slope->type) || slope->type.rank() > graph.type(node.input()).rank()) return kNoMatch;

  Tensor row = *slope;
  row.type.shape = {row.type.elements()};
  Patch patch(graph, node);
  return with_input(patch, node, 1, patch.constant(std::move(row), graph.value_name(node.input(1))))
      .say("the slope of PRelu lost its leading axes");
}

}  // namespace

const Workaround& trim_slope() {
  static constexpr Workaround kWorkaround{.name = "trim-slope", .wheel = "2.7.0", .rewrite = rewrite_trim_slope};
  return kWorkaround;
}

}  // namespace npuc::workarounds
