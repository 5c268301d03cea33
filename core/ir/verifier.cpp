#include "core/ir/verifier.h"

#include <unordered_set>

#include "core/support/text.h"

namespace npuc {
namespace {

void verify_exists(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) {
    require(static_cast<int64_t>(constant->data.size()) == constant->type.bytes(), "a constant has lost its data");
    return;
  }
  const Node* producer = graph.producer(value);
  require(producer != nullptr ? !graph.is_removed(producer->id) : graph.is_input(value),
          "nothing writes a tensor that is read");
}

void verify_node(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) verify_exists(graph, input);
  const Signature signature = graph.signature(node);
  std::vector<std::optional<Encoding>> encodings;
  encodings.reserve(signature.outputs.size());
  for (const TensorType& type : signature.outputs) encodings.push_back(type.encoding);
  require(output_types(node.op, signature.inputs, encodings) == signature.outputs, "its results have the wrong types");
}

void verify_ports(const Graph& graph, const std::vector<Port>& ports, std::string_view kind) {
  std::unordered_set<std::string_view> names;
  for (const Port& port : ports) {
    if (!names.insert(port.name).second) fail("two {}s are named {}", kind, quote(port.name));
    verify_exists(graph, port.value);
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_ports(graph, graph.inputs(), "input");
  verify_ports(graph, graph.outputs(), "output");
  for (const NodeId id : graph.sorted_nodes()) {
    try {
      verify_node(graph, graph.node(id));
    } catch (const Error& error) {
      fail("{}: {}", describe(graph.node(id)), error.what());
    }
  }
}

}  // namespace npuc
