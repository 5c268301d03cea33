#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ir/op.h"
#include "core/ir/origin.h"
#include "core/ir/tensor.h"

namespace npuc {

enum class ValueId : uint32_t {};
enum class NodeId : uint32_t {};

constexpr size_t index_of(ValueId id) { return static_cast<size_t>(id); }
constexpr size_t index_of(NodeId id) { return static_cast<size_t>(id); }

// Names of nodes in the user's model, the one that matters most first.
using Sources = std::vector<std::string>;

struct Node {
  NodeId id;
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Sources sources;
  std::string cpu_reason;  // If there is one, the node is pinned to the CPU, in every form of the program.

  ValueId input(size_t index = 0) const { return inputs[index]; }
  ValueId output(size_t index = 0) const { return outputs[index]; }
};

struct Use {
  NodeId node;
  uint32_t slot;
};

// An input or output of a graph. The name belongs to the port, so it survives whatever happens to the value.
struct Port {
  std::string name;
  ValueId value;
};

// A dataflow graph with static shapes. Every node is checked by its op's infer() as it is added, so a graph is well
// typed at all times. Ids and references stay valid until compact(). A copy shares the constants' bytes.
class Graph {
 public:
  std::string name;
  std::map<std::string, std::string> metadata;  // ONNX's metadata_props.

  // Building

  ValueId add_input(const std::string& port_name, TensorType type);
  ValueId add_constant(Tensor tensor, std::string value_name = {});
  void add_output(std::string port_name, ValueId value);

  // Output i gets encodings[i], if there is one.
  const Node& add_node(Op op, std::vector<ValueId> inputs, Sources sources = {},
                       std::span<const std::optional<Encoding>> encodings = {});

  // The same, giving the first output.
  ValueId add(Op op, std::vector<ValueId> inputs, Sources sources = {}, const std::optional<Encoding>& encoding = {});

  // Reading

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  const Node& node(NodeId id) const { return nodes_[index_of(id)].node; }
  bool is_removed(NodeId id) const { return nodes_[index_of(id)].removed; }

  // The live nodes, each after those that it reads, and otherwise as added. Fails on a cycle.
  std::vector<NodeId> sorted_nodes() const;

  const TensorType& type(ValueId id) const { return value(id).tensor.type; }
  const Shape& shape(ValueId id) const { return type(id).shape; }
  const std::optional<Encoding>& encoding(ValueId id) const { return type(id).encoding; }
  Signature signature(const Node& node) const;

  // Null unless the value is a constant.
  const Tensor* constant(ValueId id) const { return value(id).is_constant ? &value(id).tensor : nullptr; }

  // Null for an input or a constant.
  const Node* producer(ValueId id) const;

  template <OpStruct T>
  const Node* producer_if(ValueId id) const {
    const Node* found = producer(id);
    return found != nullptr && found->op.is<T>() ? found : nullptr;
  }

  // The node inputs that read the value, in no particular order. A graph output does not count as a use.
  std::span<const Use> uses(ValueId id) const { return value(id).uses; }
  bool is_input(ValueId id) const { return value(id).is_input; }
  bool is_output(ValueId id) const { return value(id).output_ports > 0; }

  // The one node that reads the value, if it does so once and the value is no output.
  const Node* sole_reader(ValueId id) const;

  // Unique only after name_values().
  const std::string& value_name(ValueId id) const { return value(id).name; }

  // The tensors of the user's model that the value holds, the best name first.
  const std::vector<Origin>& origins(ValueId id) const { return value(id).origins; }

  // One more than the largest id, for tables indexed by id.
  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }

  // Editing. Rewrites do not call these; they return a Patch.

  void set_value_name(ValueId id, std::string value_name) { value(id).name = std::move(value_name); }
  void add_origin(ValueId id, Origin origin) { value(id).origins.push_back(std::move(origin)); }
  void add_sources(NodeId id, const Sources& sources);
  void pin_to_cpu(NodeId id, std::string reason) { nodes_[index_of(id)].node.cpu_reason = std::move(reason); }

  // The new value must have the same real type. Its encoding may differ.
  void set_input(Use use, ValueId new_value);
  void replace_uses(ValueId old_value, ValueId new_value);  // Output ports too.

  // These two may change the type of a graph output or input.
  void set_output(size_t port, ValueId new_value);
  ValueId replace_input(size_t port, TensorType type);  // The caller must redirect the uses of the old value.

  // Stores an input or a node's output under another encoding, or none. Its real type stays.
  void set_encoding(ValueId id, const std::optional<Encoding>& encoding);

  // Removes the value's producer if nothing needs it, and so on upwards. Constants left unread free their bytes.
  void remove_if_dead(ValueId id);

  // Drops what the outputs do not need, and renumbers so that nodes are in order.
  void compact();

 private:
  struct Value {
    Tensor tensor;
    std::string name;
    std::vector<Origin> origins;
    std::optional<NodeId> producer;
    std::vector<Use> uses;
    int output_ports = 0;
    bool is_constant = false;
    bool is_input = false;
  };

  struct NodeEntry {
    Node node;
    std::vector<uint32_t> use_positions;  // Where each input lists this node, to unlink in constant time.
    bool removed = false;
  };

  const Value& value(ValueId id) const { return values_[index_of(id)]; }
  Value& value(ValueId id) { return values_[index_of(id)]; }
  ValueId add_value(Value new_value);
  void link(Use use);
  void unlink(Use use);

  std::deque<Value> values_;
  std::deque<NodeEntry> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

// The types that a node would write: what the op infers, under these encodings. Fails if the operands do not fit.
Types output_types(const Op& op, Operands inputs, std::span<const std::optional<Encoding>> encodings);

// "Conv 'stem/conv1'", for messages.
std::string describe(const Node& node);

}  // namespace npuc
