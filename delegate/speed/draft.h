#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"
#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

namespace npuc::speed {

// Builds the nodes that a speed rewrite offers in place of an existing one. Unlike those of a Patch they are in the
// graph at once, so that the legality rules can judge them. Nothing reads them until take_over(), and compacting the
// graph drops those that stay unread.
class Draft {
 public:
  // The new nodes get the sources of the anchor.
  Draft(Graph& graph, const Node& anchor) : graph_(&graph), sources_(anchor.sources), first_(graph.node_count()) {}

  const Graph& graph() const { return *graph_; }
  const TensorType& type(ValueId value) const { return graph_->type(value); }
  const Shape& shape(ValueId value) const { return graph_->shape(value); }

  ValueId add(Op op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding);
  // Adds a node that does the work of `node`, with the same sources and output encoding.
  ValueId redo(const Node& node, Op op, std::vector<ValueId> inputs);
  ValueId constant(Tensor tensor, std::string name = {});
  ValueId filled(const Shape& shape, float value, const std::optional<Encoding>& encoding);

  // These keep the encoding of their first operand, and add nothing if there is nothing to do.
  ValueId move(Op op, ValueId x);
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& permutation);
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t size, int64_t step = 1);
  ValueId concat(const std::vector<ValueId>& parts, int64_t axis);

  // A Concat that may requantize.
  ValueId join(const std::vector<ValueId>& parts, int64_t axis, const std::optional<Encoding>& encoding);
  ValueId convert(ValueId x, const std::optional<Encoding>& encoding);

  bool is_legal(const Target& target) const;
  // Removes the new nodes that nothing reads.
  void tidy_up();

 private:
  Graph* graph_;
  Sources sources_;
  size_t first_;
};

// What a speed rewrite offers in place of a node's result, and what to tell the user.
struct Faster {
  ValueId result;
  std::string message;
};
using SpeedRewrite = std::function<std::optional<Faster>(Draft&, const Node&)>;

// A pass that shows the rewrite each NPU node once, in order, and takes each offer whose nodes are all legal.
Pass speed_pass(std::string_view name, SpeedRewrite rewrite, const Target& target);

// Transposes x, read as [batch, channels, length], to [batch, length, channels]. With a batch of 1 the result is a
// matrix, or ONNX Runtime would move the Transpose through the Reshape after it.
ValueId as_tokens(Draft& draft, ValueId x, int64_t batch, int64_t channels, int64_t length);

// The value's producer, unless there is none or it is pinned to the CPU.
const Node* npu_producer(const Graph& graph, ValueId value);

// Whatever read the old value reads the new one, which also takes its names.
void take_over(Graph& graph, ValueId old_value, ValueId new_value);

// Whether the tensor holds real numbers that a Slice or a Concat under its own encoding leaves as they are.
bool is_movable(const TensorType& type);

}  // namespace npuc::speed
