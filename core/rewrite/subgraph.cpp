#include "core/rewrite/subgraph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/rewrite/patch.h"

namespace npuc {

Subgraph extract(const Graph& whole, std::span<const NodeId> nodes) {
  const std::unordered_set<NodeId> inside(nodes.begin(), nodes.end());
  Subgraph part;
  Graph& graph = part.graph;
  std::unordered_map<ValueId, ValueId> copies;
  const auto copy_of = [&](ValueId value) {
    if (const auto known = copies.find(value); known != copies.end()) return known->second;
    if (const Tensor* constant = whole.constant(value))
      return copies[value] = graph.add_constant(*constant, whole.value_name(value));
    part.inputs.push_back(value);
    return copies[value] = graph.add_input(whole.value_name(value), whole.type(value));
  };

  for (const NodeId id : nodes) {
    const Node& node = whole.node(id);
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = copy_of(input);
    const Node& added = graph.add_node(node.op, std::move(inputs), node.sources, output_encodings(whole, node));
    graph.pin_to_cpu(added.id, node.cpu_reason);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId value = node.output(i);
      copies[value] = added.output(i);
      graph.set_value_name(added.output(i), whole.value_name(value));
      const auto is_outside = [&](Use use) { return !inside.contains(use.node); };
      if (!whole.is_output(value) && std::ranges::none_of(whole.uses(value), is_outside)) continue;
      part.outputs.push_back(value);
      graph.add_output(whole.value_name(value), added.output(i));
    }
  }
  return part;
}

}  // namespace npuc
