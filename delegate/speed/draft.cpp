#include "delegate/speed/draft.h"

#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/provenance.h"
#include "core/rewrite/tensor_views.h"
#include "core/rewrite/views.h"
#include "core/support/interruption.h"
#include "delegate/target/legality.h"

namespace npuc::speed {

ValueId Draft::add(Op op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding) {
  return graph_->add(std::move(op), std::move(inputs), sources_, encoding);
}

ValueId Draft::redo(const Node& node, Op op, std::vector<ValueId> inputs) {
  return graph_->add(std::move(op), std::move(inputs), node.sources, type(node.output()).encoding);
}

ValueId Draft::constant(Tensor tensor, std::string name) {
  return graph_->add_constant(std::move(tensor), std::move(name));
}

ValueId Draft::filled(const Shape& shape, float value, const std::optional<Encoding>& encoding) {
  const TensorType type = TensorType{DataType::kFloat32, shape}.encoded_as(encoding);
  return constant(Tensor::from_floats(type, std::vector<float>(type.elements(), value)));
}

ValueId Draft::move(Op op, ValueId x) { return add(std::move(op), {x}, type(x).encoding); }

ValueId Draft::reshape(ValueId x, const Shape& shape) {
  if (const Node* earlier = pure_view_behind<ops::Reshape>(*graph_, x); earlier != nullptr && shape != this->shape(x)) {
    if (earlier->cpu_reason.empty()) x = earlier->input();
  }
  if (this->shape(x) == shape) return x;
  if (const Tensor* tensor = graph_->constant(x)) {
    if (std::optional<Tensor> view = reshaped(*tensor, shape)) return constant(std::move(*view), graph_->value_name(x));
  }
  return move(ops::Reshape{shape}, x);
}

ValueId Draft::transpose(ValueId x, const Ints& permutation) {
  if (is_identity(permutation)) return x;
  if (const Node* earlier = pure_view_behind<ops::Transpose>(*graph_, x);
      earlier != nullptr && earlier->cpu_reason.empty())
    return transpose(earlier->input(), permuted(earlier->op.get<ops::Transpose>().permutation, permutation));
  if (const Tensor* tensor = graph_->constant(x))
    return constant(transposed(*tensor, permutation), graph_->value_name(x));
  return move(ops::Transpose{permutation}, x);
}

ValueId Draft::slice(ValueId x, int64_t axis, int64_t begin, int64_t size, int64_t step) {
  if (size == shape(x)[axis] && (step == 1 || size == 1)) return x;
  ops::Slice slice = ops::Slice::along(shape(x), axis, begin, begin + 1);
  slice.sizes[axis] = size;
  slice.steps[axis] = size > 1 ? step : 1;
  return move(slice, x);
}

ValueId Draft::concat(const std::vector<ValueId>& parts, int64_t axis) {
  return join(parts, axis, type(parts[0]).encoding);
}

ValueId Draft::join(const std::vector<ValueId>& parts, int64_t axis, const std::optional<Encoding>& encoding) {
  return parts.size() == 1 ? convert(parts[0], encoding) : add(ops::Concat{axis}, parts, encoding);
}

ValueId Draft::convert(ValueId x, const std::optional<Encoding>& encoding) {
  if (type(x).encoding == encoding) return x;
  if (const Tensor* tensor = graph_->constant(x))
    return constant(Tensor::from_floats(type(x).encoded_as(encoding), tensor->to_floats()), graph_->value_name(x));
  return add(ops::Convert{}, {x}, encoding);
}

bool Draft::is_legal(const Target& target) const {
  for (size_t index = first_; index < graph_->node_count(); ++index) {
    const auto id = static_cast<NodeId>(index);
    if (!graph_->is_removed(id) && !violations(target, *graph_, graph_->node(id)).empty()) return false;
  }
  return true;
}

void Draft::tidy_up() {
  for (size_t index = graph_->node_count(); index > first_; --index) {
    const auto id = static_cast<NodeId>(index - 1);
    if (!graph_->is_removed(id)) graph_->remove_if_dead(graph_->node(id).output());
  }
}

Pass speed_pass(std::string_view name, SpeedRewrite rewrite, const Target& target) {
  const auto run = [name, rewrite = std::move(rewrite), target](Graph& graph, Report& report) {
    bool changed = false;
    for (const NodeId id : graph.sorted_nodes()) {
      check_interruption();
      const Node& node = graph.node(id);
      if (graph.is_removed(id) || !node.cpu_reason.empty() || node.outputs.size() != 1) continue;
      Draft draft(graph, node);
      const std::optional<Faster> faster = rewrite(draft, node);
      if (faster && draft.is_legal(target)) {
        if (!faster->message.empty())
          report.push_back(
              {Remark::Kind::kRewrite, std::string(name), node.sources, "for the device, " + faster->message});
        const ValueId old_result = node.output();
        take_over(graph, old_result, faster->result);
        graph.remove_if_dead(old_result);
        changed = true;
      }
      draft.tidy_up();
    }
    return changed;
  };
  return {name, run};
}

ValueId as_tokens(Draft& draft, ValueId x, int64_t batch, int64_t channels, int64_t length) {
  if (batch == 1) return draft.transpose(draft.reshape(x, {channels, length}), {1, 0});
  return draft.transpose(draft.reshape(x, {batch, channels, length}), {0, 2, 1});
}

const Node* npu_producer(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  return producer != nullptr && producer->cpu_reason.empty() ? producer : nullptr;
}

void take_over(Graph& graph, ValueId old_value, ValueId new_value) {
  if (old_value == new_value) return;
  if (graph.type(old_value) != graph.type(new_value))
    fail("internal error: {} would replace {}", to_string(graph.type(new_value)), to_string(graph.type(old_value)));
  if (graph.value_name(new_value).empty()) graph.set_value_name(new_value, graph.value_name(old_value));
  copy_origins(graph, old_value, new_value);
  graph.replace_uses(old_value, new_value);
}

bool is_movable(const TensorType& type) {
  if (type.real().dtype != DataType::kFloat32 || type.elements() == 0) return false;
  return !type.encoding || (type.encoding->is_per_tensor() && type.encoding->round_trips());
}

}  // namespace npuc::speed
