#include "quant/calibrate/encode.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"

namespace npuc::calibrate {

bool runs_quantized(const Graph& graph, const Node& node, const Widths& widths) {
  const auto is_encoded = [&](ValueId value) { return graph.constant(value) == nullptr && graph.encoding(value); };
  return !widths.nodes[index_of(node.id)].is_float() && !node.op.is<ops::Convert>() &&
         (std::any_of(node.inputs.begin(), node.inputs.end(), is_encoded) ||
          std::any_of(node.outputs.begin(), node.outputs.end(), is_encoded));
}

Graph encode(Calibration& calibration, const Plan& plan) {
  Graph graph = calibration.graph();
  const Widths widths(graph, calibration.groups(), plan);
  encode_activations(graph, calibration, widths);
  encode_constants(graph, calibration, widths);
  encode_weights(graph, calibration, widths);
  return graph;
}

}  // namespace npuc::calibrate
