#include "core/ir/naming.h"

#include <unordered_map>

#include "core/ir/ops/movement.h"

namespace npuc {

void give_outputs_their_own_values(Graph& graph) {
  std::vector<bool> taken(graph.value_count());
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Port port = graph.outputs()[index];
    if (graph.is_input(port.value) && graph.value_name(port.value) == port.name) continue;
    const Node* producer = graph.producer(port.value);
    if (producer != nullptr && !taken[index_of(port.value)]) {
      taken[index_of(port.value)] = true;
      continue;
    }
    const ValueId copy = graph.add(ops::Reshape{graph.shape(port.value)}, {port.value},
                                   producer != nullptr ? producer->sources : Sources{}, graph.encoding(port.value));
    graph.add_origin(copy, {port.name, graph.shape(copy), {}});
    graph.set_output(index, copy);
  }
}

namespace {

std::string preferred_name(const Graph& graph, ValueId value) {
  if (!graph.value_name(value).empty()) return graph.value_name(value);
  if (!graph.origins(value).empty()) return graph.origins(value)[0].name;
  const Node* producer = graph.producer(value);
  if (producer == nullptr) return "constant";
  return fmt::format("{}{}{}", producer->sources.empty() ? "" : producer->sources[0],
                     producer->sources.empty() ? "" : "/", producer->op.label());
}

}  // namespace

void name_values(Graph& graph) {
  for (const Port& port : graph.inputs()) graph.set_value_name(port.value, port.name);
  give_outputs_their_own_values(graph);
  graph.compact();

  std::unordered_map<std::string, int> uses_of_name;
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) {
      graph.set_value_name(port.value, port.name);
      uses_of_name[port.name] = 1;
    }
  }
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (graph.is_input(value) || graph.is_output(value)) continue;
    const std::string preferred = preferred_name(graph, value);
    std::string name = preferred;
    while (!uses_of_name.emplace(name, 1).second) name = fmt::format("{}.{}", preferred, uses_of_name[preferred]++);
    graph.set_value_name(value, std::move(name));
  }
}

}  // namespace npuc
