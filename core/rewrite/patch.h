#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc {

// A change to a graph that has not been made yet. A rewrite reads the graph and builds one of these, so it can give up
// at any point, and it has no way to alter a constant that others read. New values are numbered after the graph's own,
// and may be mixed with them freely.
class Patch {
 public:
  // New nodes get the sources of the anchor. If the anchor is pinned to the CPU, so are new nodes of the same op.
  Patch(const Graph& graph, const Node& anchor) : graph_(&graph), anchor_(anchor.id), sources_(anchor.sources) {}

  // Adds the sources of a node whose work the new ones take over.
  Patch& credit(const Node& node);

  // What to tell the user. A patch that only tidies up says nothing.
  template <class... Args>
  Patch& say(fmt::format_string<Args...> format, Args&&... args) {
    message_ = fmt::vformat(format, fmt::make_format_args(args...));
    return *this;
  }

  ValueId constant(Tensor tensor, std::string name = {});
  ValueId add(Op op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding = {});
  std::vector<ValueId> add_node(Op op, std::vector<ValueId> inputs, std::vector<std::optional<Encoding>> encodings);

  // These add nothing if there is nothing to do. The first three keep the encoding.
  ValueId reshape(ValueId value, const Shape& shape);
  ValueId transpose(ValueId value, const Ints& permutation);
  ValueId change_axes(ValueId value, const AxisChange& change);
  ValueId convert(ValueId value, const std::optional<Encoding>& encoding);

  const TensorType& type(ValueId value) const;

  // Whatever read the old value reads the new one, which must have the same type, encoding included.
  Patch& replace(ValueId old_value, ValueId new_value);

  // Replaces a float value by an encoded one that stands for exactly the same numbers. An output stays float.
  Patch& replace_by_encoded(ValueId old_value, ValueId new_value);

  // Replaces the node's outputs by those of a new one with the same encodings.
  Patch& rebuild(const Node& node, Op op, std::vector<ValueId> inputs);

  // Gives the new value the old one's origins too, without redirecting any reader.
  Patch& inherit(ValueId new_value, ValueId old_value);

  const Sources& sources() const { return sources_; }
  const std::string& message() const { return message_; }

  // Makes the change, and removes what it leaves dead. Gives the nodes that may now match a rewrite.
  std::vector<NodeId> apply(Graph& graph) &&;

 private:
  struct NewValue {
    Tensor tensor;
    std::string name;
    bool is_constant = false;
  };
  struct NewNode {
    Op op;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
  };
  struct Link {
    enum class Kind : uint8_t { kInherit, kReplace, kReplaceUses };
    ValueId old_value;
    ValueId new_value;
    Kind kind;
  };

  ValueId add_value(NewValue value);
  std::vector<ValueId> create(Graph& graph);

  const Graph* graph_;
  NodeId anchor_;
  Sources sources_;
  std::string message_;
  std::deque<NewValue> values_;
  std::vector<NewNode> nodes_;
  std::vector<Link> links_;
};

std::vector<std::optional<Encoding>> output_encodings(const Graph& graph, const Node& node);

}  // namespace npuc
