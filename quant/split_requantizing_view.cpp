// HTP's data-movement ops, such as Reshape, copy the stored integers, so their output has the input's encoding whatever
// the model says. Where the two differ, the change becomes a Convert of its own. Exact.

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {

namespace {

// On v68, a 16-bit max-pool that requantizes gets its padding wrong.
bool can_requantize(const Op& op, const TensorType& input) {
  if (const auto* pool = op.get_if<ops::Pool>())
    return size_of(input.dtype) != 2 || !(pool->window.is_padded() || pool->ceil_mode);
  return op.is<ops::Concat>() || op.is<ops::Slice>() || op.is<ops::Pad>() || op.is<ops::Resize>();
}

// Every element of the result is one of the data or of the updates, so both may take its encoding first.
RewriteResult convert_before_scatter(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!is_movable(to) || node.op.get<ops::ScatterElements>().reduction != ops::ScatterReduction::kNone) return kNoMatch;
  Patch patch(graph, node);
  const std::vector<ValueId> inputs = {patch.convert(node.input(0), to), node.input(1),
                                       patch.convert(node.input(2), to)};
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, inputs).say("ScatterElements cannot change an encoding, so Converts precede it");
}

}  // namespace

RewriteResult split_requantizing_view(const Graph& graph, const Node& node) {
  if (node.op.is<ops::ScatterElements>()) return convert_before_scatter(graph, node);
  if (!node.op.is<ops::TopK>() && (!node.op.selects_values() || can_requantize(node.op, graph.type(node.input()))))
    return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(node.input());
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!from || !to || from == to) return kNoMatch;

  Patch patch(graph, node);
  if (graph.constant(node.input()) != nullptr && is_movable(to) && node.op.selects_values()) {
    // A constant, such as an embedding table, is converted at compile time.
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = patch.convert(inputs[0], to);
    return patch.rebuild(node, node.op, std::move(inputs));
  }
  if (!is_movable(from)) return kNoMatch;
  const std::vector<ValueId> outputs = patch.add_node(node.op, node.inputs, {from});
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.convert(outputs[i], graph.encoding(node.output(i))));
  return patch.say("{} cannot change an encoding, so a Convert follows it", node.op.label());
}

}  // namespace npuc::quant
