// HTP has no int64. Each op on the NPU that reads or writes int64 gets int32, with Casts at the graph's inputs and
// outputs and next to CPU ops. A value that does not fit is an error: for a constant now, otherwise when the graph
// runs.

#include <algorithm>
#include <limits>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/reduction.h"
#include "delegate/rewrites.h"
#include "delegate/target/legality.h"

namespace npuc::delegate {
namespace {

constexpr int64_t kLeast = std::numeric_limits<int32_t>::min();
constexpr int64_t kMost = std::numeric_limits<int32_t>::max();

ValueId narrowed_constant(const Graph& graph, const Node& node, ValueId value, Patch& patch) {
  Ints values = graph.constant(value)->to_integers();
  const auto* binary = node.op.get_if<ops::Binary>();
  for (int64_t& element : values) {
    // Exporters write an absent bound as the limit of int64. The limit of int32 has the same effect on an int32.
    if (binary != nullptr && binary->kind == ops::Binary::Kind::kMin) element = std::min(element, kMost);
    if (binary != nullptr && binary->kind == ops::Binary::Kind::kMax) element = std::max(element, kLeast);
    if (element < kLeast || element > kMost)
      fail("{}: the constant {} does not fit the int32 that the NPU has for int64", describe(node), element);
  }
  return patch.constant(Tensor::from_integers({DataType::kInt32, graph.shape(value)}, values), graph.value_name(value));
}

ValueId narrowed(const Graph& graph, const Node& node, ValueId value, Patch& patch) {
  if (graph.type(value).dtype != DataType::kInt64) return value;
  if (graph.constant(value) != nullptr) return narrowed_constant(graph, node, value, patch);
  const Node* widening = graph.producer_if<ops::Cast>(value);
  if (widening != nullptr && graph.type(widening->input()).dtype == DataType::kInt32) return widening->input();
  const ValueId result = patch.add(ops::Cast{.to = DataType::kInt32, .checked = true}, {value});
  patch.inherit(result, value);
  return result;
}

template <class WithIndices>
Op with_int32_indices(WithIndices op) {
  op.index_type = DataType::kInt32;
  return op;
}

Op narrowed(const Op& op) {
  if (const auto* arg = op.get_if<ops::ArgReduce>()) return with_int32_indices(*arg);
  if (const auto* top = op.get_if<ops::TopK>()) return with_int32_indices(*top);
  const auto* cast = op.get_if<ops::Cast>();
  return cast != nullptr && cast->to == DataType::kInt64 ? ops::Cast{.to = DataType::kInt32, .checked = true} : op;
}

bool needs_narrowing(const Graph& graph, const Node& node) {
  const auto is_wide = [&](ValueId value) { return graph.type(value).dtype == DataType::kInt64; };
  if (node.op.is<ops::Cast>()) {
    const auto is_narrow = [&](ValueId value) { return graph.type(value).dtype == DataType::kInt32; };
    const bool narrows_from_outside = is_narrow(node.output()) && graph.producer_if<ops::Cast>(node.input()) == nullptr;
    if (is_narrow(node.input()) || narrows_from_outside) return false;
  }
  return std::any_of(node.inputs.begin(), node.inputs.end(), is_wide) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), is_wide);
}

}  // namespace

bool narrow_int64(Graph& graph, const Target& target) {
  bool changed = false;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (graph.is_removed(id) || !node.cpu_reason.empty()) continue;
    if (!needs_narrowing(graph, node) || !violations(target, graph, node).empty()) continue;
    Patch patch(graph, node);
    std::vector<ValueId> outputs = node.inputs;
    for (ValueId& value : outputs) value = narrowed(graph, node, value, patch);
    const Op op = narrowed(node.op);
    const bool is_done = op.is<ops::Cast>() && op.get<ops::Cast>().to == patch.type(outputs[0]).dtype;
    if (!is_done) outputs = patch.add_node(op, std::move(outputs), output_encodings(graph, node));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool was_wide = graph.type(node.output(i)).dtype == DataType::kInt64;
      patch.inherit(outputs[i], node.output(i));
      patch.replace(node.output(i), was_wide ? patch.add(ops::Cast{DataType::kInt64}, {outputs[i]}) : outputs[i]);
    }
    std::move(patch).apply(graph);
    changed = true;
  }
  return changed;
}

}  // namespace npuc::delegate
