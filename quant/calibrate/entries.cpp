#include "quant/calibrate/entries.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "quant/calibrate/layers.h"
#include "validate/nodes.h"

namespace npuc::calibrate {
namespace {

class Copier {
 public:
  Copier(const Graph& from, Graph& to) : from_(from), to_(to), copies_(from.value_count()) {}

  void copy_input(const Port& port) { note(port.value, to_.add_input(port.name, from_.type(port.value))); }
  void copy_output(const Port& port) { to_.add_output(port.name, copy_of(port.value)); }

  // Copies the nodes that depend only on constants and on the inputs that were copied.
  void copy_nodes() {
    const auto is_known = [&](ValueId value) { return copies_[index_of(value)] || from_.constant(value) != nullptr; };
    for (const NodeId id : from_.sorted_nodes()) {
      const Node& node = from_.node(id);
      if (!std::ranges::all_of(node.inputs, is_known)) continue;
      std::vector<ValueId> inputs;
      std::vector<std::optional<Encoding>> encodings;
      for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
      for (const ValueId output : node.outputs) encodings.push_back(from_.encoding(output));
      const Node& copy = to_.add_node(node.op, std::move(inputs), node.sources, encodings);
      to_.pin_to_cpu(copy.id, node.cpu_reason);
      for (size_t i = 0; i < node.outputs.size(); ++i) note(node.output(i), copy.output(i));
    }
  }

 private:
  ValueId copy_of(ValueId value) {
    const std::optional<ValueId> known = copies_[index_of(value)];
    return known ? *known : note(value, to_.add_constant(*from_.constant(value)));
  }

  ValueId note(ValueId value, ValueId copy) {
    copies_[index_of(value)] = copy;
    to_.set_value_name(copy, from_.value_name(value));
    for (const Origin& origin : from_.origins(value)) to_.add_origin(copy, origin);
    return copy;
  }

  const Graph& from_;
  Graph& to_;
  std::vector<std::optional<ValueId>> copies_;
};

Graph empty_like(const Graph& graph) {
  Graph empty;
  empty.name = graph.name;
  empty.metadata = graph.metadata;
  return empty;
}

// The nodes of each entry that are no views.
std::vector<std::vector<const Node*>> nodes_by_entry(const Graph& joined, size_t count) {
  std::vector<std::optional<size_t>> entries(joined.value_count());
  for (size_t port = 0; port < joined.inputs().size(); ++port)
    entries[index_of(joined.inputs()[port].value)] = port % count;
  std::vector<std::vector<const Node*>> nodes(count);
  for (const NodeId id : joined.sorted_nodes()) {
    const Node& node = joined.node(id);
    std::optional<size_t> entry;
    for (const ValueId input : node.inputs) entry = std::max(entry, entries[index_of(input)]);
    for (const ValueId output : node.outputs) entries[index_of(output)] = entry;
    if (entry && !validation::is_view(node)) nodes[*entry].push_back(&node);
  }
  return nodes;
}

}  // namespace

Graph join_entries(std::vector<Graph> graphs) {
  if (graphs.size() == 1) return std::move(graphs[0]);
  Graph joined = empty_like(graphs[0]);
  std::vector<Copier> copiers;
  copiers.reserve(graphs.size());
  for (const Graph& graph : graphs) {
    require(graph.inputs().size() == graphs[0].inputs().size() && graph.outputs().size() == graphs[0].outputs().size(),
            "these shapes give the model different inputs or outputs, so they cannot be quantized together");
    copiers.emplace_back(graph, joined);
  }
  for (size_t port = 0; port < graphs[0].inputs().size(); ++port) {
    for (size_t entry = 0; entry < graphs.size(); ++entry) copiers[entry].copy_input(graphs[entry].inputs()[port]);
  }
  for (Copier& copier : copiers) copier.copy_nodes();
  for (size_t port = 0; port < graphs[0].outputs().size(); ++port) {
    for (size_t entry = 0; entry < graphs.size(); ++entry) copiers[entry].copy_output(graphs[entry].outputs()[port]);
  }
  return joined;
}

Graph entry_of(const Graph& joined, size_t entry, size_t count) {
  if (count == 1) return joined;
  Graph graph = empty_like(joined);
  Copier copier(joined, graph);
  for (size_t port = entry; port < joined.inputs().size(); port += count) copier.copy_input(joined.inputs()[port]);
  copier.copy_nodes();
  for (size_t port = entry; port < joined.outputs().size(); port += count) copier.copy_output(joined.outputs()[port]);
  graph.compact();
  return graph;
}

std::vector<ValueId> find_twins(const Graph& joined, std::span<const int64_t> samples_by_entry) {
  std::vector<ValueId> twins;
  for (size_t index = 0; index < joined.value_count(); ++index) twins.push_back(static_cast<ValueId>(index));
  const size_t count = samples_by_entry.size();
  if (count < 2) return twins;

  std::vector<size_t> order;
  for (const bool has_samples : {true, false}) {
    for (size_t entry = 0; entry < count; ++entry) {
      if ((samples_by_entry[entry] > 0) == has_samples) order.push_back(entry);
    }
  }
  for (size_t port = 0; port < joined.inputs().size(); ++port)
    twins[index_of(joined.inputs()[port].value)] = joined.inputs()[port - port % count + order[0]].value;

  // Nodes match across entries by layer, op, and the number of earlier nodes with that layer and op.
  std::map<std::tuple<std::string, std::string_view, int>, const Node*> by_part;
  const std::vector<std::vector<const Node*>> nodes = nodes_by_entry(joined, count);
  for (const size_t entry : order) {
    std::map<std::pair<std::string, std::string_view>, int> earlier;
    for (const Node* node : nodes[entry]) {
      const std::string layer = layer_name(*node);
      const auto [part, is_new] =
          by_part.try_emplace({layer, node->op.label(), earlier[{layer, node->op.label()}]++}, node);
      const bool needs_samples = joined.type(node->output()).dtype == DataType::kFloat32 && !node->op.selects_values();
      require(!is_new || !needs_samples || samples_by_entry[entry] > 0 || samples_by_entry[order[0]] == 0,
              "{} runs only at a shape that no sample has; add samples with inputs like {}", describe(*node),
              to_string(joined.shape(joined.inputs()[entry].value)));
      for (size_t i = 0; i < std::min(node->outputs.size(), part->second->outputs.size()); ++i)
        twins[index_of(node->output(i))] = part->second->output(i);
    }
  }
  return twins;
}

}  // namespace npuc::calibrate
