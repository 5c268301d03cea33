#include "core/rewrite/patch.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/provenance.h"
#include "core/support/sharing.h"

namespace npuc {

std::vector<std::optional<Encoding>> output_encodings(const Graph& graph, const Node& node) {
  std::vector<std::optional<Encoding>> encodings;
  encodings.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) encodings.push_back(graph.encoding(output));
  return encodings;
}

Patch& Patch::credit(const Node& node) {
  for (const std::string& source : node.sources) {
    if (std::find(sources_.begin(), sources_.end(), source) == sources_.end()) sources_.push_back(source);
  }
  return *this;
}

ValueId Patch::add_value(NewValue value) {
  values_.push_back(std::move(value));
  return static_cast<ValueId>(graph_->value_count() + values_.size() - 1);
}

const TensorType& Patch::type(ValueId value) const {
  const size_t known = graph_->value_count();
  return index_of(value) < known ? graph_->type(value) : values_[index_of(value) - known].tensor.type;
}

ValueId Patch::constant(Tensor tensor, std::string name) {
  return add_value({std::move(tensor), std::move(name), true});
}

std::vector<ValueId> Patch::add_node(Op op, std::vector<ValueId> inputs,
                                     std::vector<std::optional<Encoding>> encodings) {
  Types operands;
  for (const ValueId input : inputs) operands.push_back(type(input));
  std::vector<ValueId> outputs;
  for (TensorType& result : output_types(op, operands, encodings))
    outputs.push_back(add_value({{std::move(result), {}}}));
  nodes_.push_back({std::move(op), std::move(inputs), outputs});
  return outputs;
}

ValueId Patch::add(Op op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding) {
  return add_node(std::move(op), std::move(inputs), {encoding})[0];
}

// Where the scales do not survive the Reshape its result is float, which is exact.
ValueId Patch::reshape(ValueId value, const Shape& shape) {
  const TensorType& from = type(value);
  if (from.shape == shape) return value;
  return add(ops::Reshape{shape}, {value}, from.encoding ? reshaped(*from.encoding, from.shape, shape) : std::nullopt);
}

ValueId Patch::transpose(ValueId value, const Ints& permutation) {
  return is_identity(permutation) ? value : change_axes(value, AxisChange::permutation(permutation));
}

ValueId Patch::change_axes(ValueId value, const AxisChange& change) {
  const TensorType changed = change.apply(type(value));
  const Op op = change.is_permutation() ? Op(ops::Transpose{change.sources()}) : Op(ops::Reshape{changed.shape});
  return add(op, {value}, changed.encoding);
}

ValueId Patch::convert(ValueId value, const std::optional<Encoding>& encoding) {
  return type(value).encoding == encoding ? value : add(ops::Convert{}, {value}, encoding);
}

Patch& Patch::replace(ValueId old_value, ValueId new_value) {
  if (type(old_value) != type(new_value)) {
    fail("internal error: {} would replace {}", to_string(type(new_value)), to_string(type(old_value)));
  }
  links_.push_back({old_value, new_value, Link::Kind::kReplace});
  return *this;
}

Patch& Patch::replace_by_encoded(ValueId old_value, ValueId new_value) {
  links_.push_back({old_value, new_value, Link::Kind::kReplaceUses});
  return graph_->is_output(old_value) ? replace(old_value, convert(new_value, std::nullopt)) : *this;
}

Patch& Patch::rebuild(const Node& node, Op op, std::vector<ValueId> inputs) {
  const std::vector<ValueId> outputs = add_node(std::move(op), std::move(inputs), output_encodings(*graph_, node));
  for (size_t i = 0; i < node.outputs.size(); ++i) replace(node.output(i), outputs[i]);
  return *this;
}

Patch& Patch::inherit(ValueId new_value, ValueId old_value) {
  links_.push_back({old_value, new_value, Link::Kind::kInherit});
  return *this;
}

// Gives the id in the graph of each new value.
std::vector<ValueId> Patch::create(Graph& graph) {
  const size_t known = graph.value_count();
  std::vector<ValueId> ids(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!values_[i].is_constant) continue;
    Tensor& tensor = values_[i].tensor;
    tensor.data = deduplicated(tensor.data);  // Graphs for different input shapes make equal constants, and share them.
    ids[i] = graph.add_constant(std::move(tensor), std::move(values_[i].name));
  }
  for (NewNode& node : nodes_) {
    for (ValueId& input : node.inputs) input = index_of(input) < known ? input : ids[index_of(input) - known];
    std::vector<std::optional<Encoding>> encodings;
    encodings.reserve(node.outputs.size());
    for (const ValueId output : node.outputs)
      encodings.push_back(values_[index_of(output) - known].tensor.type.encoding);
    const Node& added = graph.add_node(std::move(node.op), std::move(node.inputs), sources_, encodings);
    if (const Node& anchor = graph.node(anchor_); added.op.name() == anchor.op.name())
      graph.pin_to_cpu(added.id, anchor.cpu_reason);
    for (size_t i = 0; i < added.outputs.size(); ++i) ids[index_of(node.outputs[i]) - known] = added.output(i);
  }
  return ids;
}

std::vector<NodeId> Patch::apply(Graph& graph) && {
  const size_t known_values = graph.value_count();
  const size_t known_nodes = graph.node_count();
  const std::vector<ValueId> ids = create(graph);

  std::vector<NodeId> affected;
  for (const Link& link : links_) {
    const bool is_new = index_of(link.new_value) >= known_values;
    const ValueId new_value = is_new ? ids[index_of(link.new_value) - known_values] : link.new_value;
    if (is_new && graph.value_name(new_value).empty())
      graph.set_value_name(new_value, graph.value_name(link.old_value));
    copy_origins(graph, link.old_value, new_value);
    if (link.kind == Link::Kind::kInherit) continue;
    while (!graph.uses(link.old_value).empty()) {
      const Use use = graph.uses(link.old_value).back();
      affected.push_back(use.node);
      graph.set_input(use, new_value);
    }
    if (link.kind == Link::Kind::kReplace) graph.replace_uses(link.old_value, new_value);
  }

  trace_origins_through_views(graph, known_nodes, known_values);
  for (size_t index = known_nodes; index < graph.node_count(); ++index) {
    const Node& added = graph.node(static_cast<NodeId>(index));
    affected.push_back(added.id);
    for (const ValueId input : added.inputs) {
      if (const Node* producer = graph.producer(input)) affected.push_back(producer->id);
    }
  }
  for (const Link& link : links_) graph.remove_if_dead(link.old_value);
  for (const ValueId id : ids) graph.remove_if_dead(id);
  return affected;
}

}  // namespace npuc
