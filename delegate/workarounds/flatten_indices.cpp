// A Gather that reaches rank 5 through indices of several axes is refused or miscomputed. So its indices are flattened,
// and a Reshape follows. Exact.
#include "core/ir/ops/indexing.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_flatten_indices(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::Gather>()) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  const TensorType& indices = graph.type(node.input(1));
  if (output.rank() != 5 || indices.rank() < 2 || output.elements() == 0 || !moves_exactly(output)) return kNoMatch;

  Patch patch(graph, node);
  const Shape row = {indices.elements()};
  const Tensor* constant = graph.constant(node.input(1));
  const ValueId flat =
      constant == nullptr ? patch.reshape(node.input(1), row) : patch.constant({{indices.dtype, row}, constant->data});
  const ValueId gathered = patch.add(node.op, {node.input(0), flat}, output.encoding);
  return patch.replace(node.output(), patch.reshape(gathered, output.shape))
      .say("Gather takes flat indices, and a Reshape brings its result to rank 5");
}

}  // namespace

const Workaround& flatten_indices() {
  static constexpr Workaround kWorkaround{
      .name = "flatten-indices", .wheel = "2.7.0", .rewrite = rewrite_flatten_indices};
  return kWorkaround;
}

}  // namespace npuc::workarounds
