#include "serializer/arrays/interface.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc {
namespace {

NamedType& state_port(std::vector<NamedType>& ports, const std::string& name, std::string_view kind) {
  const size_t index = index_of_port(ports, name);
  if (index == ports.size()) {
    fail_usage("--state takes OUTPUT=INPUT, and the model has no {0} {1}; its {0}s are {2}{3}", kind, quote(name),
               quote_list(names_of(ports), 16), did_you_mean(name, names_of(ports)));
  }
  return ports[index];
}

}  // namespace

Interface Interface::of(const Graph& graph) {
  Interface interface;
  for (const Port& port : graph.inputs()) interface.inputs.push_back({port.name, graph.type(port.value)});
  for (const Port& port : graph.outputs()) interface.outputs.push_back({port.name, graph.type(port.value)});
  return interface;
}

void Interface::link_state(const std::string& output, const std::string& input) {
  const NamedType& from = state_port(outputs, output, "output");
  NamedType& to = state_port(inputs, input, "input");
  if (to.is_state) fail_usage("--state feeds the input {} twice", quote(input));
  if (from.type.real() != to.type.real()) {
    fail_usage("--state cannot feed the output {} to the input {}", describe_ports({from}), describe_ports({to}));
  }
  to.is_state = true;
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
