#include "api/compiler/model_pair.h"

#include <algorithm>

#include "api/compiler/internal.h"
#include "api/pipeline/pipeline.h"
#include "api/runtime/internal.h"
#include "core/support/error.h"
#include "validate/edges.h"

namespace npuc {
namespace {

Graph imported(const SourceModel& source, const ImportOptions& options) {
  Report ignored;
  return import_graph(source, options, ignored);
}

std::map<std::string, Shape> input_shapes(const Graph& graph) {
  std::map<std::string, Shape> shapes;
  for (const Port& port : graph.inputs()) shapes[port.name] = validation::layout_of(graph, port).shape;
  return shapes;
}

}  // namespace

ModelPair::ModelPair(const SourceModel& float_model, const QuantizedModel& quantized, const ModelOptions& options)
    : quantized_(quantized), options_(options) {
  const auto* compiled = std::get_if<CompiledModel>(&quantized);
  if (compiled != nullptr && options.input_shapes.empty() && options.dims.empty()) {
    import_for(program_of(*compiled), float_model);
    return;
  }
  for (const ImportOptions& variant : import_variants(options)) {
    float_graphs_.push_back(imported(float_model, variant));
    if (compiled != nullptr) continue;
    const auto& source = std::get<SourceModel>(quantized);
    const std::optional<OnnxModel>& onnx = SourceAccess::state(source).onnx;
    quantized_graphs_.push_back(imported(source, onnx ? onnx->without_spent_values(variant) : variant));
  }
}

// A context knows the shapes that it was compiled for, so they need not be given again.
void ModelPair::import_for(const Program& program, const SourceModel& float_model) {
  const ImportOptions plain = import_variants(options_)[0];
  try {
    for (const auto& [lowered, shipped] : program.entries) {
      ImportOptions shaped = plain;
      shaped.input_shapes = input_shapes(lowered.graph);
      float_graphs_.push_back(imported(float_model, shaped));
    }
  } catch (const Error& with_shapes) {  // The inputs differ. Pairing the two graphs will say how, or cope.
    try {
      float_graphs_ = {imported(float_model, plain)};
    } catch (const Error&) {
      // Asking for shapes that the compiled model has already given would hide the real obstacle.
      const std::vector<std::string> names = onnx_of(float_model).tensor_names();
      const auto is_known = [&](const Port& port) { return std::ranges::count(names, port.name) > 0; };
      if (!std::ranges::all_of(program.entries[0].host.graph.inputs(), is_known)) throw;
      fail("the float model: {}", with_shapes.what());
    }
  }
}

std::vector<Interface> ModelPair::interfaces(const std::vector<StatePair>& linked) const {
  const auto* compiled = std::get_if<CompiledModel>(&quantized_);
  const std::vector<StatePair> carried =
      compiled != nullptr ? program_of(*compiled).state : state_of(quantized_graphs_[0]);
  std::vector<Interface> all;
  for (Graph graph : float_graphs_) {
    set_state(graph, merged_state(carried, state_of(graph)));
    all.push_back(Interface::of(graph, linked, state_of(graph)));
  }
  return all;
}

LoweredGraph ModelPair::quantized_graph(size_t index) const {
  if (!quantized_graphs_.empty()) {
    Report ignored;
    return Pipeline({.target = find_target(options_.target)}).compile(quantized_graphs_[index], ignored).host;
  }
  const std::vector<Entry>& entries = program_of(std::get<CompiledModel>(quantized_)).entries;
  const auto found = std::ranges::find(entries, input_shapes(float_graphs_[index]),
                                       [](const Entry& entry) { return input_shapes(entry.host.graph); });
  return (found != entries.end() ? *found : entries[0]).host;
}

const std::string& ModelPair::target() const {
  const auto* compiled = std::get_if<CompiledModel>(&quantized_);
  return compiled != nullptr ? compiled->target() : options_.target;
}

}  // namespace npuc
