// Reshape, FullyConnected, Reshape becomes FullyConnected on the first shape, where the last axis is untouched. Exact:
// the op treats all other axes alike.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/views.h"

namespace npuc::canonical {

RewriteResult remove_linear_views(const Graph& graph, const Node& node) {
  constexpr size_t kMostAxes = 4;  // HTP's limit for FullyConnected.
  if (!node.op.is<ops::FullyConnected>()) return kNoMatch;
  const Node* before = pure_view_behind<ops::Reshape>(graph, node.input());
  const Node* after = graph.sole_reader(node.output());
  if (before == nullptr || after == nullptr || !after->op.is<ops::Reshape>() || !is_pure_view(graph, *after))
    return kNoMatch;
  const Shape& outer = graph.shape(before->input());
  if (outer == graph.shape(node.input()) || outer.empty() || outer.size() > kMostAxes) return kNoMatch;
  if (outer.back() != graph.shape(node.input()).back()) return decline("the Reshape before it changes the last axis");

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = before->input();
  const ValueId result = patch.add(node.op, std::move(inputs), graph.encoding(node.output()));
  patch.credit(*before).credit(*after).replace(after->output(), patch.reshape(result, graph.shape(after->output())));
  return patch.say("removed the Reshapes around FullyConnected");
}

}  // namespace npuc::canonical
