// An op that only selects values and has an encoding on one side gets it on the other too, so that a Reshape or a
// MaxPool that a quantizer skipped does not run in float. Exact: Q keeps order, and keeps what is already on its grid.
// A clamp commutes with a Q after it for the same reason, and so do the steps of a Max or Min of many inputs.

#include "core/ir/ops/elementwise.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

RewriteResult propagate_forward(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  if (!is_movable(encoding)) return kNoMatch;
  for (size_t slot = 1; slot < selected_inputs(node); ++slot) {
    if (graph.encoding(node.input(slot)) != encoding) return kNoMatch;
  }
  Patch patch(graph, node);
  return patch.replace_by_encoded(node.output(), patch.add(node.op, node.inputs, encoding));
}

RewriteResult propagate_backward(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  if (!is_movable(encoding)) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < selected_inputs(node); ++slot) {
    if (!graph.encoding(inputs[slot])) inputs[slot] = patch.convert(inputs[slot], encoding);
  }
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, std::move(inputs));
}

bool is_extremum(const Node& node) {
  const auto* binary = node.op.get_if<ops::Binary>();
  return binary != nullptr && (binary->kind == ops::Binary::Kind::kMax || binary->kind == ops::Binary::Kind::kMin);
}

RewriteResult encode_earlier_step(const Graph& graph, const Node& node) {
  const Node* earlier = graph.producer(node.input());
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  if (earlier == nullptr || !is_extremum(*earlier) || graph.sole_reader(node.input()) == nullptr) return kNoMatch;
  if (!is_movable(encoding) || graph.encoding(node.input()) || !graph.encoding(earlier->input(1))) return kNoMatch;
  Patch patch(graph, *earlier);
  return patch.credit(node).rebuild(node, node.op, {patch.add(earlier->op, earlier->inputs, encoding), node.input(1)});
}

}  // namespace

RewriteResult propagate_encodings(const Graph& graph, const Node& node) {
  if (is_extremum(node)) return encode_earlier_step(graph, node);
  const auto* clamp = node.op.get_if<ops::Clamp>();
  if (clamp == nullptr && !node.op.selects_values()) {
    // Folding the new Quantize at once lets an encoding move up a long chain in one pass.
    const Node* producer = is_quantize(graph, node) ? graph.producer(node.input()) : nullptr;
    return producer != nullptr && producer->op.selects_values() ? fold_qdq(graph, node) : kNoMatch;
  }
  if (graph.encoding(node.output())) return propagate_backward(graph, node);
  if (clamp != nullptr && clamp->bounds != ops::Bounds::relu()) return kNoMatch;
  return propagate_forward(graph, node);
}

}  // namespace npuc::quant
