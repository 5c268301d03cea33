#include "validate/float_model.h"

#include <algorithm>

#include "core/ir/ops/elementwise.h"
#include "delegate/delegate.h"
#include "validate/nodes.h"
#include "validate/values.h"

namespace npuc::validation {
namespace {

SessionOptions in_fp32(SessionOptions options) {
  options.precision = Precision::kFp32;
  return options;
}

}  // namespace

FloatModel::FloatModel(Graph imported, SessionOptions options)
    : lowered_(lower_plainly(std::move(imported))),
      interpreter_(lowered_, in_fp32(std::move(options)), Interpreter::PrepareFor::kObserving),
      nodes_(graph().sorted_nodes()) {
  const auto note = [this](ValueId value) {
    for (const Origin& origin : graph().origins(value)) {
      const auto [entry, is_new] = by_name_.emplace(origin.name, tensors_.size());
      if (is_new) tensors_.push_back({origin.name, {}});
      tensors_[entry->second].holders.push_back({value, origin});
    }
  };
  for (const Port& port : graph().inputs()) note(port.value);
  for (const NodeId id : nodes_) std::ranges::for_each(graph().node(id).outputs, note);
}

const FloatTensor* FloatModel::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &tensors_[found->second];
}

const FloatTensor* FloatModel::after_clamp(const FloatTensor& tensor) const {
  const Node* reader = sole_reader_past_views(graph(), tensor.value());
  if (reader == nullptr || !reader->op.is<ops::Clamp>()) return nullptr;
  const auto reads = [&](const FloatTensor::Holder& holder) { return holder.value == reader->input(); };
  const std::vector<Origin>& origins = graph().origins(reader->output());
  return origins.empty() || std::ranges::none_of(tensor.holders, reads) ? nullptr : find(origins[0].name);
}

Activations FloatModel::run(std::span<const Tensor> inputs) const {
  Activations activations(graph().value_count());
  interpreter_.run(inputs, [&](ValueId value, const Tensor& tensor) { activations[index_of(value)] = tensor; });
  return activations;
}

std::vector<Tensor> FloatModel::outputs(const Activations& activations) const {
  std::vector<Tensor> results;
  for (const Port& port : graph().outputs()) results.push_back(activations[index_of(port.value)]);
  return results;
}

Tensor FloatModel::read(const Activations& activations, const FloatTensor& tensor, const Origin& layout,
                        const TensorType& type) const {
  const auto lies_alike = [&](const FloatTensor::Holder& holder) {
    return holder.origin.permutation == layout.permutation && graph().shape(holder.value) == type.shape;
  };
  const auto found = std::ranges::find_if(tensor.holders, lies_alike);
  const FloatTensor::Holder& holder = found != tensor.holders.end() ? *found : tensor.holders[0];
  return converted(laid_out(activations[index_of(holder.value)], holder.origin, layout, type.shape), type.real());
}

std::vector<Tensor> FloatModel::outputs_with(Activations activations, const FloatTensor& tensor, const Tensor& values,
                                             const Origin& layout) const {
  const TensorType& type = graph().type(tensor.value());
  activations[index_of(tensor.value())] = converted(laid_out(values, layout, tensor.origin(), type.shape), type);
  std::vector<size_t> reads_left(activations.size());  // Counted only for values that have changed.
  reads_left[index_of(tensor.value())] = graph().uses(tensor.value()).size();

  for (const NodeId id : nodes_) {
    const Node& node = graph().node(id);
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return reads_left[index_of(input)] > 0; })) continue;
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) {
      const Tensor* constant = graph().constant(input);
      operands.push_back(constant != nullptr ? *constant : activations[index_of(input)]);
      size_t& left = reads_left[index_of(input)];
      if (left > 0 && --left == 0 && !graph().is_output(input)) activations[index_of(input)] = {};
    }
    std::vector<Tensor> results = interpreter_.run_node(id, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      activations[index_of(node.output(i))] = std::move(results[i]);
      reads_left[index_of(node.output(i))] = graph().uses(node.output(i)).size();
    }
  }
  return outputs(activations);
}

}  // namespace npuc::validation
