#include "quant/calibrate/layers.h"

#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "validate/nodes.h"

namespace npuc::calibrate {

Layers::Layers(const Graph& graph) : by_node_(graph.node_count()) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  std::map<std::string, std::array<int, 2>> counts;  // Of products, and of elementwise ops.
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (ops::is_weighted(node.op) || node.op.is_elementwise())
      ++counts[layer_name(node)][node.op.is_elementwise() ? 1 : 0];
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (validation::is_view(node)) continue;
    std::string name = layer_name(node);
    if (const auto [products, others] = counts[name]; products > 1 && others > 1)
      name += kLayerSuffixes[ops::is_weighted(node.op) ? 0 : 1];
    const auto [entry, is_new] = by_name_.try_emplace(name, size());
    if (is_new) push_back({name, layer_name(node), {}});
    at(entry->second).nodes.push_back(id);
    by_node_[index_of(id)] = entry->second;
    for (const std::string& source : node.sources) by_fused_name_[source].insert(entry->second);
  }
  std::erase_if(by_fused_name_, [&](const auto& entry) { return by_name_.contains(entry.first); });
}

std::set<LayerId> Layers::matching(const std::string& glob) const {
  std::set<LayerId> layers;
  for (const auto& [name, layer] : by_name_) {
    if (matches_glob(glob, name)) layers.insert(layer);
  }
  for (const auto& [name, fused_into] : by_fused_name_) {
    if (matches_glob(glob, name)) layers.insert(fused_into.begin(), fused_into.end());
  }
  return layers;
}

std::string layer_name(const Node& node) {
  return node.sources.empty() ? std::string(node.op.label()) : node.sources[0];
}

}  // namespace npuc::calibrate
