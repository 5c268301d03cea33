#include "quant/calibrate/plan.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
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

}  // namespace

Widths::Widths(const Graph& graph, const Groups& all_groups, const Plan& plan)
    : nodes(graph.node_count(), plan.scheme),
      groups(all_groups.size(), plan.scheme.activation_bits),
      is_chosen(graph.node_count()),
      meets_choice(all_groups.size()) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const auto choice = std::find_if(plan.layers.rbegin(), plan.layers.rend(),
                                     [&](const LayerChoice& layer) { return is_matched(layer.glob, node); });
    // A view has the sources of the op that a rewrite put it beside, and no arithmetic of its own.
    if (choice == plan.layers.rend() || is_view(node)) continue;
    nodes[index_of(id)] = choice->scheme;
    is_chosen[index_of(id)] = true;
    for (const size_t group : groups_touched_by(all_groups, node)) meets_choice[group] = true;
    for (const size_t group : groups_widened_by(all_groups, node))
      groups[group] = std::max(groups[group], choice->scheme.activation_bits);
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    Scheme& scheme = nodes[index_of(id)];
    if (node.op.is<ops::Cast>()) {
      scheme = kFp16;
    } else if (!is_chosen[index_of(id)]) {
      int bits = given_bits(graph, node);
      for (const size_t group : groups_touched_by(all_groups, node)) bits = std::max(bits, groups[group]);
      if (bits > 0) scheme.activation_bits = bits;
    }
  }
}

std::string layer_name(const Node& node) {
  return node.sources.empty() ? std::string(node.op.label()) : node.sources[0];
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

bool is_matched(const std::string& glob, const Node& node) {
  if (node.sources.empty()) return matches_glob(glob, layer_name(node));
  return std::any_of(node.sources.begin(), node.sources.end(),
                     [&](const std::string& source) { return matches_glob(glob, source); });
}

void check_choices(const Graph& graph, const std::vector<LayerChoice>& layers) {
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  for (const LayerChoice& layer : layers) {
    if (std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) { return is_matched(layer.glob, graph.node(id)); }))
      continue;
    Sources names;
    for (const NodeId id : nodes)
      names.insert(names.end(), graph.node(id).sources.begin(), graph.node(id).sources.end());
    fail("--layer {} matches no node{}", quote(layer.glob), did_you_mean(layer.glob, names));
  }
}

}  // namespace npuc::calibrate
