// Rewrites for the encodings of a graph's inputs, outputs and constants.

#include "core/ir/ops/conversion.h"
#include "core/rewrite/provenance.h"
#include "quant/rewrites.h"

namespace npuc::quant {

// Removes the Reinterprets at the graph's inputs and outputs. An integer input that is only read under one encoding
// takes that encoding, and so does an output that is an encoded tensor's stored integers.
bool move_encodings_to_edges(Graph& graph, Report& /*report*/) {
  bool changed = false;
  for (size_t port = 0; port < graph.inputs().size(); ++port) {
    const ValueId bare = graph.inputs()[port].value;
    const Node* reader = graph.sole_reader(bare);
    if (reader == nullptr || !reader->op.is<ops::Reinterpret>()) continue;
    const ValueId encoded = graph.replace_input(port, graph.type(reader->output()));
    copy_origins(graph, reader->output(), encoded);
    graph.replace_uses(reader->output(), encoded);
    changed = true;
  }
  for (size_t port = 0; port < graph.outputs().size(); ++port) {
    if (const Node* producer = graph.producer_if<ops::Reinterpret>(graph.outputs()[port].value)) {
      graph.set_output(port, producer->input());
      changed = true;
    }
  }
  return changed;
}

RewriteResult fold_constant_convert(const Graph& graph, const Node& node) {
  const Tensor* constant = node.op.is<ops::Convert>() ? graph.constant(node.input()) : nullptr;
  if (constant == nullptr) return kNoMatch;
  Patch patch(graph, node);
  const Tensor converted = Tensor::from_floats(graph.type(node.output()), constant->to_floats());
  return patch.replace(node.output(), patch.constant(converted, graph.value_name(node.input())));
}

// Gives a Quantize's result the origins of its input, so that it can be compared with that tensor of the float model.
void name_quantized_copies(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is<ops::Convert>() && !graph.encoding(node.input())) copy_origins(graph, node.input(), node.output());
  }
}

}  // namespace npuc::quant
