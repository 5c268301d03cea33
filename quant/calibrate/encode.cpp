#include "quant/calibrate/encode.h"

#include <algorithm>

#include "core/ir/cpu_layers.h"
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
  const Widths widths = calibration.widths(plan);
  Sources on_the_cpu;
  for (const Layer& layer : calibration.layers()) {
    if (widths.nodes[index_of(layer.nodes[0])].on_cpu) on_the_cpu.push_back(layer.source);
  }
  set_cpu_layers(graph, on_the_cpu);
  pin_cpu_layers(graph);
  encode_activations(graph, calibration, widths);
  encode_constants(graph, calibration, widths);
  encode_weights(graph, calibration, widths);
  return graph;
}

}  // namespace npuc::calibrate
