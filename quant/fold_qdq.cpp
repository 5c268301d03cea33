// DQ -> op becomes an op that reads an encoded tensor, and op -> Q one that writes it. Exact: that is what an encoding
// on a tensor means. Afterwards a Q/DQ pair is just an encoded tensor, which no rewrite can overlook.

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// Whether an activation may take this encoding. Any other stays in a Convert of its own, so that only the Convert falls
// back to the CPU, and not the op beside it.
bool suits_activations(const Encoding& encoding) {
  return encoding.is_per_tensor() && (encoding.bits == 8 || encoding.bits == 16);
}

RewriteResult fold_dequantize(const Graph& graph, const Node& node) {
  if (graph.uses(node.output()).empty()) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  if (graph.constant(node.input()) == nullptr && encoding && !suits_activations(*encoding)) return kNoMatch;
  return Patch(graph, node).replace_by_encoded(node.output(), node.input());
}

RewriteResult fold_quantize(const Graph& graph, const Node& node) {
  const ValueId real = node.input();
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  const Node* producer = graph.producer(real);
  if (producer == nullptr || graph.sole_reader(real) == nullptr || !encoding || !suits_activations(*encoding))
    return kNoMatch;

  const size_t index = std::find(producer->outputs.begin(), producer->outputs.end(), real) - producer->outputs.begin();
  std::vector<std::optional<Encoding>> encodings = output_encodings(graph, *producer);
  encodings[index] = encoding;
  Patch patch(graph, *producer);
  const std::vector<ValueId> outputs = patch.add_node(producer->op, producer->inputs, std::move(encodings));
  patch.inherit(outputs[index], real);
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(i == index ? node.output() : producer->output(i), outputs[i]);
  return patch;
}

}  // namespace

RewriteResult fold_qdq(const Graph& graph, const Node& node) {
  if (is_dequantize(graph, node)) return fold_dequantize(graph, node);
  if (is_quantize(graph, node)) return fold_quantize(graph, node);
  return kNoMatch;
}

}  // namespace npuc::quant
