#include "quant/calibrate/sensitivity.h"

#include "core/ir/ops/conversion.h"
#include "validate/parallel.h"

namespace npuc::calibrate {
namespace {

using Roundings = std::vector<std::pair<ValueId, Encoding>>;

std::vector<Layer> list_layers(const Graph& graph, const Groups& groups) {
  std::vector<Layer> layers;
  std::map<std::string, size_t> by_name;
  std::vector<bool> is_taken(groups.size());
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (is_view(node) || groups_touched_by(groups, node).empty()) continue;
    const auto [entry, is_new] = by_name.try_emplace(layer_name(node), layers.size());
    Layer& layer = is_new ? layers.emplace_back(Layer{entry->first}) : layers[entry->second];
    layer.nodes.push_back(id);
    for (const size_t group : groups_widened_by(groups, node)) {
      if (!is_taken[group]) layer.groups.push_back(group);
      is_taken[group] = true;
    }
  }
  return layers;
}

Graph with_rounded_values(Graph graph, const Roundings& roundings) {
  for (const auto& [value, encoding] : roundings) {
    const std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
    const ValueId rounded = graph.add(ops::Convert{}, {graph.add(ops::Convert{}, {value}, {}, encoding)});
    for (const Use use : uses) graph.set_input(use, rounded);
    for (size_t port = 0; port < graph.outputs().size(); ++port) {
      if (graph.outputs()[port].value == value) graph.set_output(port, rounded);
    }
  }
  return graph;
}

Graph with_rounded_weights(Graph graph, const Graph& encoded, const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) {
    for (uint32_t slot = 1; slot < encoded.node(id).inputs.size(); ++slot) {
      const Tensor* constant = encoded.constant(encoded.node(id).input(slot));
      if (constant != nullptr)
        graph.set_input({id, slot}, graph.add_constant(Tensor::of(constant->type.shape, constant->to_floats())));
    }
  }
  return graph;
}

}  // namespace

std::vector<Layer> measure_layers(Calibration& calibration, const Plan& plan, const Probe& probe) {
  const Graph& graph = calibration.graph();
  const Graph encoded = encode(calibration, plan);
  std::vector<Layer> layers = list_layers(graph, calibration.groups());
  std::vector<Roundings> roundings(layers.size());
  for (size_t index = 0; index < layers.size() && plan.scheme.activation_bits == 8; ++index) {
    for (const size_t group : layers[index].groups) {
      for (const ValueId value : calibration.groups()[group].exits)
        roundings[index].emplace_back(value, calibration.encoding(group, 8));
    }
  }
  validation::for_each_index(layers.size(), calibration.threads(), [&](size_t index) {
    Layer& layer = layers[index];
    if (!roundings[index].empty())
      layer.activation_noise = probe.measure(with_rounded_values(graph, roundings[index])).total_ratio();
    std::vector<NodeId> weighted = layer.nodes;
    std::erase_if(weighted, [&](NodeId id) { return !calibration.products().index_for(id); });
    if (!weighted.empty())
      layer.weight_noise = probe.measure(with_rounded_weights(graph, encoded, weighted)).total_ratio();
  });
  return layers;
}

}  // namespace npuc::calibrate
