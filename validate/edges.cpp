#include "validate/edges.h"

#include <algorithm>
#include <deque>

#include "core/support/spelling.h"
#include "core/support/text.h"
#include "validate/values.h"

namespace npuc::validation {
namespace {

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

// For each port of `theirs`, the index of one of `ours`. Exporters rename ports, but keep their order.
std::vector<size_t> pair_names(const std::vector<std::string>& ours, const std::vector<std::string>& theirs,
                               std::string_view kind, std::vector<std::string>& warnings) {
  std::deque<size_t> spare;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::ranges::find(theirs, ours[i]) == theirs.end()) spare.push_back(i);
  }
  std::vector<size_t> indices;
  for (const std::string& name : theirs) {
    size_t index = std::ranges::find(ours, name) - ours.begin();
    if (index == ours.size()) {
      require(ours.size() == theirs.size() && !spare.empty(),
              "the quantized model has the {0} {1}, and the float model's {0}s are {2}; if it was cut, give the same "
              "{3} and {4} here",
              kind, quote(name), quote_list(ours), spelled::option("cut_from"), spelled::option("cut_to"));
      index = spare.front();
      spare.pop_front();
      warnings.push_back(fmt::format("the quantized model's {} {} is taken for the float model's {}, by its position",
                                     kind, quote(name), quote(ours[index])));
    }
    indices.push_back(index);
  }
  if (kind == "input") return indices;  // The quantized model may lack an input that it does not need.
  for (const size_t index : spare) {
    warnings.push_back(fmt::format("the quantized model lacks the output {}, which is left out", quote(ours[index])));
  }
  return indices;
}

bool can_stand_for(const TensorType& given, const TensorType& wanted) {
  return holds_reals(given) == holds_reals(wanted) || given.dtype == wanted.dtype;
}

}  // namespace

Origin layout_of(const Graph& graph, const Port& port) {
  const std::vector<Origin>& origins = graph.origins(port.value);
  const auto found = std::ranges::find(origins, port.name, &Origin::name);
  return found != origins.end() ? *found : Origin{port.name, graph.shape(port.value), {}};
}

Edges::Edges(const Graph& reference, const Graph& quantized, std::vector<std::string>& warnings)
    : reference_(reference), quantized_(quantized) {
  const auto pair = [&](const std::vector<Port>& ours, const std::vector<Port>& theirs, std::string_view kind) {
    std::vector<Pair> pairs;
    for (const size_t index : pair_names(names_of(ours), names_of(theirs), kind, warnings)) {
      const Port& port = theirs[pairs.size()];
      const TensorType& wanted = reference.type(ours[index].value);
      const TensorType& given = quantized.type(port.value);
      Origin layout = layout_of(quantized, port);
      require(layout.shape == wanted.shape && can_stand_for(given, wanted),
              "the {} {} is {} in the float model, and {} in the quantized one", kind, quote(port.name),
              to_string(wanted), to_string(TensorType{given.dtype, layout.shape}));
      pairs.push_back({index, std::move(layout)});
    }
    return pairs;
  };
  inputs_ = pair(reference.inputs(), quantized.inputs(), "input");
  outputs_ = pair(reference.outputs(), quantized.outputs(), "output");
}

Tensor Edges::input(std::span<const Tensor> inputs, size_t port) const {
  const Pair& pair = inputs_[port];
  return laid_out(inputs[pair.port], {}, pair.layout, quantized_.shape(quantized_.inputs()[port].value));
}

std::vector<Tensor> Edges::stored_inputs(std::span<const Tensor> inputs) const {
  std::vector<Tensor> stored;
  for (const Port& port : quantized_.inputs()) {
    stored.push_back(converted(input(inputs, stored.size()), quantized_.type(port.value)));
  }
  return stored;
}

Tensor Edges::real_input(std::span<const Tensor> inputs, ValueId value) const {
  const std::vector<Port>& ports = quantized_.inputs();
  const Tensor given = input(inputs, std::ranges::find(ports, value, &Port::value) - ports.begin());
  const TensorType& type = quantized_.type(value);
  return converted(holds_reals(given.type) ? given : converted(given, type), type.real());
}

std::vector<size_t> Edges::shared_outputs() const {
  std::vector<size_t> ports;
  for (const Pair& pair : outputs_) ports.push_back(pair.port);
  std::ranges::sort(ports);
  return ports;
}

std::vector<Tensor> Edges::as_float_outputs(std::span<const Tensor> outputs) const {
  std::vector<Tensor> results(reference_.outputs().size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorType& type = reference_.type(reference_.outputs()[outputs_[i].port].value);
    const Tensor given = holds_reals(type) ? outputs[i] : Tensor{outputs[i].type.stored(), outputs[i].data};
    results[outputs_[i].port] = converted(laid_out(given, outputs_[i].layout, {}, type.shape), type);
  }
  return results;
}

const std::string* Edges::name_of(ValueId value) const {
  for (size_t i = 0; quantized_.is_input(value) && i < inputs_.size(); ++i) {
    if (quantized_.inputs()[i].value == value) return &reference_.inputs()[inputs_[i].port].name;
  }
  for (size_t i = 0; quantized_.is_output(value) && i < outputs_.size(); ++i) {
    if (quantized_.outputs()[i].value == value) return &reference_.outputs()[outputs_[i].port].name;
  }
  return nullptr;
}

}  // namespace npuc::validation
