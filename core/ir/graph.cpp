#include "core/ir/graph.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc {

Types output_types(const Op& op, Operands inputs, std::span<const std::optional<Encoding>> encodings) {
  Types types = op.infer(inputs);
  require(encodings.size() <= types.size(), "it has {} outputs, not {}", types.size(), encodings.size());
  for (size_t i = 0; i < encodings.size(); ++i) {
    const std::optional<Encoding>& encoding = encodings[i];
    if (!encoding) continue;
    const DataType needed = op.is_on_stored_values() ? encoding->dtype : DataType::kFloat32;
    require(types[i].dtype == needed, "a result of {} cannot be encoded as {}", name_of(types[i].dtype),
            name_of(encoding->dtype));
    types[i] = types[i].encoded_as(encoding);
  }
  for (const TensorType& type : types) type.check();
  return types;
}

std::string describe(const Node& node) {
  return node.sources.empty() ? std::string(node.op.label())
                              : fmt::format("{} {}", node.op.label(), quote(node.sources[0]));
}

ValueId Graph::add_value(Value new_value) {
  values_.push_back(std::move(new_value));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::add_input(const std::string& port_name, TensorType type) {
  type.check();
  inputs_.push_back({port_name, add_value({.tensor = {std::move(type), {}}, .name = port_name, .is_input = true})});
  return inputs_.back().value;
}

ValueId Graph::add_constant(Tensor tensor, std::string value_name) {
  return add_value({.tensor = Tensor::checked(std::move(tensor.type), std::move(tensor.data)),
                    .name = std::move(value_name),
                    .is_constant = true});
}

void Graph::add_output(std::string port_name, ValueId value_id) {
  outputs_.push_back({std::move(port_name), value_id});
  ++value(value_id).output_ports;
}

const Node& Graph::add_node(Op op, std::vector<ValueId> inputs, Sources sources,
                            std::span<const std::optional<Encoding>> encodings) {
  Node node{static_cast<NodeId>(nodes_.size()), std::move(op), std::move(inputs), {}, std::move(sources)};
  for (TensorType& result : output_types(node.op, signature(node).inputs, encodings)) {
    node.outputs.push_back(add_value({.tensor = {std::move(result), {}}, .producer = node.id}));
  }
  const auto slots = static_cast<uint32_t>(node.inputs.size());
  const NodeEntry& entry = nodes_.emplace_back(NodeEntry{std::move(node), std::vector<uint32_t>(slots)});
  for (uint32_t slot = 0; slot < slots; ++slot) link({entry.node.id, slot});
  return entry.node;
}

ValueId Graph::add(Op op, std::vector<ValueId> inputs, Sources sources, const std::optional<Encoding>& encoding) {
  return add_node(std::move(op), std::move(inputs), std::move(sources), {&encoding, 1}).output();
}

void Graph::link(Use use) {
  NodeEntry& entry = nodes_[index_of(use.node)];
  std::vector<Use>& uses = value(entry.node.inputs[use.slot]).uses;
  entry.use_positions[use.slot] = static_cast<uint32_t>(uses.size());
  uses.push_back(use);
}

void Graph::unlink(Use use) {
  const NodeEntry& entry = nodes_[index_of(use.node)];
  std::vector<Use>& uses = value(entry.node.inputs[use.slot]).uses;
  const uint32_t position = entry.use_positions[use.slot];
  const Use moved = uses[position] = uses.back();
  nodes_[index_of(moved.node)].use_positions[moved.slot] = position;
  uses.pop_back();
}

// Depth first from the oldest node, so that a replacement takes the place of what it replaced.
std::vector<NodeId> Graph::sorted_nodes() const {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  std::vector<Mark> marks(nodes_.size(), Mark::kNew);
  std::vector<NodeId> order;
  std::vector<std::pair<const Node*, size_t>> stack;  // A node, and how many of its inputs are done.
  for (const NodeEntry& root : nodes_) {
    if (root.removed || marks[index_of(root.node.id)] != Mark::kNew) continue;
    stack.emplace_back(&root.node, 0);
    while (!stack.empty()) {
      auto& [current, done] = stack.back();
      marks[index_of(current->id)] = Mark::kOpen;
      if (done == current->inputs.size()) {
        marks[index_of(current->id)] = Mark::kDone;
        order.push_back(current->id);
        stack.pop_back();
      } else if (const Node* needed = producer(current->inputs[done++])) {
        if (marks[index_of(needed->id)] == Mark::kOpen) fail("the graph has a cycle through {}", describe(*needed));
        if (marks[index_of(needed->id)] == Mark::kNew) stack.emplace_back(needed, 0);
      }
    }
  }
  return order;
}

Signature Graph::signature(const Node& node) const {
  Signature result;
  for (const ValueId input : node.inputs) result.inputs.push_back(type(input));
  for (const ValueId output : node.outputs) result.outputs.push_back(type(output));
  return result;
}

const Node* Graph::producer(ValueId id) const {
  const std::optional<NodeId>& found = value(id).producer;
  return found ? &node(*found) : nullptr;
}

const Node* Graph::sole_reader(ValueId id) const {
  return uses(id).size() == 1 && !is_output(id) ? &node(uses(id)[0].node) : nullptr;
}

void Graph::add_sources(NodeId id, const Sources& sources) {
  Sources& known = nodes_[index_of(id)].node.sources;
  for (const std::string& source : sources) {
    if (std::find(known.begin(), known.end(), source) == known.end()) known.push_back(source);
  }
}

void Graph::set_input(Use use, ValueId new_value) {
  Node& reader = nodes_[index_of(use.node)].node;
  const TensorType& before = type(reader.inputs[use.slot]);
  const TensorType& after = type(new_value);
  if (before.real() != after.real() || (reader.op.is_on_stored_values() && before.dtype != after.dtype)) {
    fail("internal error: {} would read {} in place of {}", describe(reader), to_string(after), to_string(before));
  }
  unlink(use);
  reader.inputs[use.slot] = new_value;
  link(use);
}

void Graph::replace_uses(ValueId old_value, ValueId new_value) {
  if (old_value == new_value) return;
  while (!uses(old_value).empty()) set_input(uses(old_value).back(), new_value);
  for (size_t port = 0; is_output(old_value); ++port) {
    if (outputs_[port].value == old_value) set_output(port, new_value);
  }
}

void Graph::set_output(size_t port, ValueId new_value) {
  --value(outputs_[port].value).output_ports;
  outputs_[port].value = new_value;
  ++value(new_value).output_ports;
}

ValueId Graph::replace_input(size_t port, TensorType type) {
  type.check();
  value(inputs_[port].value).is_input = false;
  inputs_[port].value = add_value({.tensor = {std::move(type), {}}, .name = inputs_[port].name, .is_input = true});
  return inputs_[port].value;
}

void Graph::set_encoding(ValueId id, const std::optional<Encoding>& encoding) {
  require(constant(id) == nullptr && type(id).real().dtype == DataType::kFloat32,
          "internal error: only a float activation can change its encoding");
  TensorType changed = type(id).encoded_as(encoding);
  changed.check();
  value(id).tensor.type = std::move(changed);
}

void Graph::remove_if_dead(ValueId id) {
  const auto is_dead = [&](ValueId candidate) { return uses(candidate).empty() && !is_output(candidate); };
  std::vector<ValueId> pending = {id};
  while (!pending.empty()) {
    const ValueId current = pending.back();
    pending.pop_back();
    if (!is_dead(current)) continue;
    value(current).tensor.data = {};
    const Node* dead = producer(current);
    if (dead == nullptr || is_removed(dead->id) || !std::all_of(dead->outputs.begin(), dead->outputs.end(), is_dead))
      continue;
    nodes_[index_of(dead->id)].removed = true;
    for (uint32_t slot = 0; slot < dead->inputs.size(); ++slot) {
      unlink({dead->id, slot});
      pending.push_back(dead->inputs[slot]);
    }
  }
}

void Graph::compact() {
  for (size_t index = 0; index < values_.size(); ++index) remove_if_dead(static_cast<ValueId>(index));
  const std::vector<NodeId> order = sorted_nodes();

  Graph result;
  result.name = std::move(name);
  result.metadata = std::move(metadata);
  std::vector<std::optional<ValueId>> new_ids(values_.size());
  const auto moved = [&](ValueId id) {
    std::optional<ValueId>& new_id = new_ids[index_of(id)];
    if (!new_id) {
      value(id).uses.clear();
      new_id = result.add_value(std::move(value(id)));
    }
    return *new_id;
  };
  for (Port& port : inputs_) result.inputs_.push_back({std::move(port.name), moved(port.value)});
  for (const NodeId old_id : order) {
    Node& node = result.nodes_.emplace_back(std::move(nodes_[index_of(old_id)])).node;
    node.id = static_cast<NodeId>(result.nodes_.size() - 1);
    for (uint32_t slot = 0; slot < node.inputs.size(); ++slot) {
      node.inputs[slot] = moved(node.inputs[slot]);
      result.link({node.id, slot});
    }
    for (ValueId& output : node.outputs) {
      output = moved(output);
      result.value(output).producer = node.id;
    }
  }
  for (Port& port : outputs_) result.outputs_.push_back({std::move(port.name), moved(port.value)});
  *this = std::move(result);
}

}  // namespace npuc
