#include "quant/calibrate/plan.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "validate/remedies.h"

namespace npuc::calibrate {
namespace {

// The widest of the node's activations that came with an encoding.
int given_bits(const Graph& graph, const Node& node) {
  int bits = 0;
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (graph.constant(value) == nullptr && graph.encoding(value))
        bits = std::max(
            bits, graph.type(value).dtype == DataType::kUInt8 || graph.type(value).dtype == DataType::kInt8 ? 8 : 16);
    }
  }
  return bits;
}

// An op that only passes values on between two CPU nodes stays on the CPU, or the NPU would round them to fp16.
void keep_moves_on_the_cpu(const Graph& graph, const Groups& groups, const std::vector<NodeId>& order, Widths& widths) {
  std::vector<bool> comes_from_the_cpu(graph.node_count());
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (widths.is_chosen[index_of(id)] || !follows_its_input(groups, node)) continue;
    const Node* producer = graph.producer(node.input());
    comes_from_the_cpu[index_of(id)] = producer == nullptr || widths.nodes[index_of(producer->id)].on_cpu ||
                                       comes_from_the_cpu[index_of(producer->id)];
  }
  const auto is_on_the_cpu = [&](Use use) { return widths.nodes[index_of(use.node)].on_cpu; };
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (!comes_from_the_cpu[index_of(*id)] || std::ranges::none_of(graph.uses(graph.node(*id).output()), is_on_the_cpu))
      continue;
    widths.nodes[index_of(*id)] = kCpu;
    widths.is_chosen[index_of(*id)] = true;
  }
}

}  // namespace

Plan Plan::with(const Choices& choices) const {
  Plan plan = *this;
  for (const auto& [layer, choice] : choices) plan.layers.insert_or_assign(layer, choice);
  return plan;
}

Widths::Widths(const Graph& graph, const Groups& all_groups, const Layers& layers, const Plan& plan)
    : nodes(graph.node_count(), plan.scheme),
      groups(all_groups.size(), plan.scheme.activation_bits),
      is_chosen(graph.node_count()),
      meets_choice(all_groups.size()) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const std::optional<LayerId> layer = layers.layer_of(id);
    const auto choice = layer ? plan.layers.find(*layer) : plan.layers.end();
    if (choice == plan.layers.end()) continue;
    nodes[index_of(id)] = choice->second;
    is_chosen[index_of(id)] = true;
    for (const size_t group : groups_touched_by(all_groups, node)) meets_choice[group] = true;
    for (const size_t group : groups_widened_by(all_groups, node))
      groups[group] = std::max(groups[group], choice->second.activation_bits);
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    Scheme& scheme = nodes[index_of(id)];
    if (node.op.is<ops::Cast>()) {
      if (!scheme.on_cpu) scheme = kFp16;
    } else if (!is_chosen[index_of(id)]) {
      int bits = given_bits(graph, node);
      for (const size_t group : groups_touched_by(all_groups, node)) bits = std::max(bits, groups[group]);
      if (bits > 0) scheme.activation_bits = bits;
    }
  }
  keep_moves_on_the_cpu(graph, all_groups, order, *this);
}

Choices resolve(const std::vector<LayerChoice>& choices, const Layers& layers) {
  Choices result;
  for (const LayerChoice& choice : choices) {
    for (const LayerId layer : layers.matching(choice.glob)) result.insert_or_assign(layer, choice.scheme);
  }
  return result;
}

LayerChoice choice_for(const std::string& name, const Scheme& scheme) { return {validation::glob_for(name), scheme}; }

std::vector<size_t> groups_touched_by(const Groups& groups, const Node& node) {
  std::vector<size_t> result;
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (const std::optional<size_t> group = groups.index_for(value)) result.push_back(*group);
    }
  }
  return result;
}

std::vector<size_t> groups_widened_by(const Groups& groups, const Node& node) {
  std::vector<size_t> result;
  for (const ValueId input : node.inputs) {
    const std::optional<size_t> group = groups.index_for(input);
    if (group && groups[*group].is_fed) result.push_back(*group);
  }
  for (const ValueId output : node.outputs) {
    if (const std::optional<size_t> group = groups.index_for(output)) result.push_back(*group);
  }
  return result;
}

bool follows_its_input(const Groups& groups, const Node& node) {
  return !node.op.is<ops::Concat>() && groups.passes_on(node, 0);
}

bool is_matched(const std::string& glob, const Node& node) {
  if (node.sources.empty()) return matches_glob(glob, layer_name(node));
  return std::any_of(node.sources.begin(), node.sources.end(),
                     [&](const std::string& source) { return matches_glob(glob, source); });
}

void check_choices(const std::vector<Graph>& graphs, const std::vector<LayerChoice>& layers) {
  Sources names;
  for (const Graph& graph : graphs) {
    for (const NodeId id : graph.sorted_nodes()) {
      const Node& node = graph.node(id);
      if (node.sources.empty()) names.push_back(layer_name(node));
      names.insert(names.end(), node.sources.begin(), node.sources.end());
    }
  }
  for (const LayerChoice& layer : layers) {
    const auto matches = [&](const std::string& name) {
      const auto matches_part = [&](std::string_view suffix) {
        return matches_glob(layer.glob, name + std::string(suffix));
      };
      return matches_glob(layer.glob, name) || std::ranges::any_of(kLayerSuffixes, matches_part);
    };
    if (std::ranges::none_of(names, matches))
      fail("{} {} matches no node{}", spelled::option("layers"), quote(layer.glob), did_you_mean(layer.glob, names));
  }
}

}  // namespace npuc::calibrate
