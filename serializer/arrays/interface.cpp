#include "serializer/arrays/interface.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc {

Interface Interface::of(const Graph& graph, const std::vector<StatePair>& linked,
                        const std::vector<StatePair>& stored) {
  Interface interface;
  for (const Port& port : graph.inputs()) interface.inputs.push_back({port.name, graph.type(port.value)});
  for (const Port& port : graph.outputs()) interface.outputs.push_back({port.name, graph.type(port.value)});
  interface.state = ports_of(graph, merged_state(linked, stored));
  for (size_t i = 0; i < interface.state.size(); ++i) {
    NamedType& input = interface.inputs[interface.state[i].input];
    input.is_state = true;
    input.may_be_fed_by_hand = i >= linked.size();
  }
  return interface;
}

std::vector<std::string> names_of(const std::vector<NamedType>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const NamedType& port : ports) names.push_back(port.name);
  return names;
}

size_t index_of_port(const std::vector<NamedType>& ports, const std::string& name) {
  return std::find_if(ports.begin(), ports.end(), [&](const NamedType& port) { return port.name == name; }) -
         ports.begin();
}

std::string describe_ports(const std::vector<NamedType>& ports) {
  std::vector<std::string> parts;
  parts.reserve(ports.size());
  for (const NamedType& port : ports) parts.push_back(quote(port.name) + " " + to_string(port.type.stored()));
  return join(parts);
}

}  // namespace npuc
