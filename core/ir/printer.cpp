#include "core/ir/printer.h"

#include <fmt/format.h>

#include "core/support/text.h"

namespace npuc {
namespace {

constexpr int64_t kMostValuesShown = 8;

std::string reference(ValueId value) { return fmt::format("%{}", index_of(value)); }

std::string declaration(const Graph& graph, ValueId value) {
  const std::string& name = graph.value_name(value);
  return fmt::format("{}{}: {}", reference(value), name.empty() ? "" : " " + quote(name), to_string(graph.type(value)));
}

}  // namespace

std::string to_string(const Op& op) {
  const std::vector<Attribute> attributes = op.attributes();
  const std::vector<Attribute> defaults = Op::from_attributes(op.name(), {}).attributes();
  std::string text(op.label());
  for (size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i] == defaults[i] || attributes[i].name == "kind") continue;
    text += fmt::format(" {}={}", attributes[i].name, to_string(attributes[i].value));
  }
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  std::vector<bool> shown(graph.value_count());
  const auto show_if_constant = [&](ValueId value) {
    const Tensor* constant = graph.constant(value);
    if (constant == nullptr || shown[index_of(value)]) return;
    shown[index_of(value)] = true;
    const bool is_small = constant->type.elements() <= kMostValuesShown;
    text += fmt::format("const {}{}\n", declaration(graph, value),
                        is_small ? " = " + to_string(Attribute::Value(constant->to_floats())) : "");
  };

  for (const Port& port : graph.inputs()) text += fmt::format("input {}\n", declaration(graph, port.value));
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (const ValueId input : node.inputs) {
      show_if_constant(input);
      inputs.push_back(reference(input));
    }
    outputs.reserve(node.outputs.size());
    for (const ValueId output : node.outputs) outputs.push_back(declaration(graph, output));
    text += fmt::format("{} = {} ({}){}\n", join(outputs), to_string(node.op), join(inputs),
                        node.sources.empty() ? "" : "  # " + quote_list(node.sources));
  }
  for (const Port& port : graph.outputs()) {
    show_if_constant(port.value);
    text += fmt::format("output {} = {}\n", quote(port.name), reference(port.value));
  }
  return text;
}

}  // namespace npuc
