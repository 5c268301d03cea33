#include <algorithm>

#include "api/runtime/internal.h"
#include "core/support/text.h"

namespace npuc {
namespace {

std::vector<std::string> names_of(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const TensorInfo& port : ports) names.push_back(port.name);
  return names;
}

std::string type_text(ElementType type, const Shape& shape) { return to_string(TensorType{to_data_type(type), shape}); }

bool takes(const GraphInfo& graph, const Arrays& inputs) {
  return graph.inputs.size() == inputs.size() && std::ranges::all_of(graph.inputs, [&](const TensorInfo& port) {
           const auto given = inputs.find(port.name);
           return given != inputs.end() && given->second.type() == port.type && given->second.shape() == port.shape;
         });
}

void check_names_and_types(const GraphInfo& graph, const Arrays& inputs) {
  const std::vector<std::string> names = names_of(graph.inputs);
  for (const auto& [name, array] : inputs) {
    if (std::ranges::find(names, name) != names.end()) continue;
    fail("the model has no input {}; it takes {}{}", quote(name), names.empty() ? "none" : quote_list(names),
         did_you_mean(name, names));
  }
  for (const TensorInfo& port : graph.inputs) {
    const auto given = inputs.find(port.name);
    require(given != inputs.end(), "the input {} is missing: it is {}", quote(port.name),
            type_text(port.type, port.shape));
    require(given->second.type() == port.type, "the input {} must have the type {}, not {}", quote(port.name),
            to_string(port.type), to_string(given->second.type()));
  }
}

std::string_view shape_hint(const Shape& wanted, const Shape& given) {
  if (wanted.size() == given.size() + 1 && padded_to_rank(given, std::ssize(wanted)) == wanted) {
    return "; it lacks the batch axis";
  }
  if (wanted.size() == given.size() && std::ranges::is_permutation(wanted, given)) {
    return "; its axes are in another order, and inputs take the source model's layout";
  }
  return "; shapes are fixed when a model is compiled";
}

template <class ShapeOf>
std::string shapes_text(const GraphInfo& graph, ShapeOf shape_of) {
  std::vector<std::string> parts;
  parts.reserve(graph.inputs.size());
  for (const TensorInfo& port : graph.inputs) parts.push_back(quote(port.name) + " " + to_string(shape_of(port)));
  return join(parts);
}

[[noreturn]] void refuse_shapes(const std::vector<GraphInfo>& graphs, const Arrays& inputs) {
  const auto given = [&](const TensorInfo& port) { return inputs.at(port.name).shape(); };
  if (graphs.size() == 1) {
    for (const TensorInfo& port : graphs[0].inputs) {
      require(given(port) == port.shape, "the input {} must have the shape {}, not {}{}", quote(port.name),
              to_string(port.shape), to_string(given(port)), shape_hint(port.shape, given(port)));
    }
  }
  std::string choices;
  for (const GraphInfo& graph : graphs) {
    choices += "\n  " + shapes_text(graph, [](const TensorInfo& port) { return port.shape; });
  }
  fail("no graph takes the shapes {}; the model was compiled for:{}", shapes_text(graphs[0], given), choices);
}

}  // namespace

size_t choose_graph(const CompiledModel& model, const Arrays& inputs) {
  const std::vector<GraphInfo>& graphs = model.graphs();
  const auto found = std::ranges::find_if(graphs, [&](const GraphInfo& graph) { return takes(graph, inputs); });
  if (found != graphs.end()) return found - graphs.begin();
  check_names_and_types(graphs[0], inputs);
  refuse_shapes(graphs, inputs);
}

}  // namespace npuc
