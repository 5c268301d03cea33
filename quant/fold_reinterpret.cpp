// Some models move or pool the plain integers between a Q and a DQ. The encoding is carried through such ops until the
// two Reinterprets meet and cancel, or reach the graph's inputs or outputs. Exact: the stored values do not change.

#include "core/ir/ops/conversion.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

RewriteResult simplify(const Graph& graph, const Node& node) {
  const TensorType& wanted = graph.type(node.output());
  Patch patch(graph, node);
  if (graph.type(node.input()) == wanted) return patch.replace(node.output(), node.input());
  if (const Tensor* constant = graph.constant(node.input())) {
    return patch.replace(node.output(), patch.constant({wanted, constant->data}, graph.value_name(node.input())));
  }
  const Node* producer = graph.producer(node.input());
  if (producer == nullptr) return kNoMatch;
  if (producer->op.is<ops::Reinterpret>()) return patch.rebuild(node, node.op, producer->inputs);

  // Reinterpret(op(x)) -> op(Reinterpret(x))
  if (graph.encoding(node.input()) || !is_movable(wanted.encoding) || !only_moves_stored_values(producer->op) ||
      graph.sole_reader(node.input()) == nullptr) {
    return kNoMatch;
  }
  Patch hoist(graph, *producer);
  std::vector<ValueId> inputs = producer->inputs;
  for (size_t slot = 0; slot < selected_inputs(*producer); ++slot)
    inputs[slot] = hoist.add(ops::Reinterpret{}, {inputs[slot]}, wanted.encoding);
  return hoist.rebuild(node, producer->op, std::move(inputs));
}

// op(Reinterpret(x)) -> Reinterpret(op(x))
RewriteResult sink(const Graph& graph, const Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < selected_inputs(node); ++slot) {
    const Node* producer = graph.producer_if<ops::Reinterpret>(inputs[slot]);
    if (producer == nullptr || graph.encoding(inputs[slot])) return kNoMatch;
    inputs[slot] = producer->input();
    if (!is_movable(graph.encoding(inputs[slot])) || graph.encoding(inputs[slot]) != graph.encoding(inputs[0]))
      return kNoMatch;
  }
  Patch patch(graph, node);
  return patch.replace(node.output(),
                       patch.add(ops::Reinterpret{}, {patch.add(node.op, inputs, graph.encoding(inputs[0]))}));
}

}  // namespace

RewriteResult fold_reinterpret(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Reinterpret>()) return simplify(graph, node);
  return only_moves_stored_values(node.op) ? sink(graph, node) : kNoMatch;
}

}  // namespace npuc::quant
