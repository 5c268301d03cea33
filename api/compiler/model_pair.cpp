#include "api/compiler/model_pair.h"

#include <algorithm>

#include "api/compiler/internal.h"
#include "api/pipeline/pipeline.h"
#include "api/runtime/internal.h"
#include "validate/edges.h"

namespace npuc {
namespace {

Graph imported(const SourceModel& source, const ImportOptions& options) {
  Report ignored;
  return onnx_of(source).import(options, ignored);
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
    import_for(context_of(*compiled), float_model);
    return;
  }
  for (const ImportOptions& variant : import_variants(options)) float_graphs_.push_back(imported(float_model, variant));
}

// A context knows the shapes that it was compiled for, so they need not be given again.
void ModelPair::import_for(const Context& context, const SourceModel& float_model) {
  const ImportOptions plain = import_variants(options_)[0];
  try {
    for (const LoweredGraph& lowered : context.graphs) {
      ImportOptions shaped = plain;
      shaped.input_shapes = input_shapes(lowered.graph);
      float_graphs_.push_back(imported(float_model, shaped));
    }
  } catch (const Error&) {  // The inputs differ. Pairing the two graphs will say how, or cope.
    float_graphs_ = {imported(float_model, plain)};
  }
}

std::vector<Interface> ModelPair::interfaces() const {
  std::vector<Interface> all;
  for (const Graph& graph : float_graphs_) all.push_back(Interface::of(graph));
  return all;
}

LoweredGraph ModelPair::quantized_graph(size_t index) const {
  if (const auto* source = std::get_if<SourceModel>(&quantized_)) {
    Report ignored;
    const ImportOptions options = onnx_of(*source).without_spent_values(import_variants(options_)[index]);
    return compile_graph(imported(*source, options), {find_target(options_.target)}, ignored).lowered;
  }
  const std::vector<LoweredGraph>& graphs = context_of(std::get<CompiledModel>(quantized_)).graphs;
  const auto found = std::ranges::find(graphs, input_shapes(float_graphs_[index]),
                                       [](const LoweredGraph& lowered) { return input_shapes(lowered.graph); });
  return found != graphs.end() ? *found : graphs[0];
}

const std::string& ModelPair::target() const {
  const auto* compiled = std::get_if<CompiledModel>(&quantized_);
  return compiled != nullptr ? compiled->target() : options_.target;
}

}  // namespace npuc
