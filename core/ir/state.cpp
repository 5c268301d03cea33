#include "core/ir/state.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

constexpr const char* kStateKey = "npuc.state";  // A JSON list of [output, input].

bool has_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &Port::name) != ports.end();
}

size_t position_of(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  if (has_port(ports, name)) return std::ranges::find(ports, name, &Port::name) - ports.begin();
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  fail_usage("{4} links an output to an input, and the model has no {0} {1}; its {0}s are {2}{3}", kind, quote(name),
             quote_list(names, 16), did_you_mean(name, names), spelled::option("state"));
}

}  // namespace

std::vector<StatePair> state_of(const Graph& graph) {
  const auto found = graph.metadata.find(kStateKey);
  if (found == graph.metadata.end()) return {};
  std::vector<StatePair> state;
  try {
    for (const nlohmann::json& pair : nlohmann::json::parse(found->second))
      state.push_back({pair.at(0).get<std::string>(), pair.at(1).get<std::string>()});
  } catch (const nlohmann::json::exception&) {
    fail("the model's metadata {} is not a JSON list of [output, input]", quote(kStateKey));
  }
  std::erase_if(state, [&](const StatePair& pair) {
    return !has_port(graph.outputs(), pair.output) || !has_port(graph.inputs(), pair.input);
  });
  return state;
}

void set_state(Graph& graph, const std::vector<StatePair>& state) {
  graph.metadata.erase(kStateKey);
  if (state.empty()) return;
  nlohmann::json pairs = nlohmann::json::array();
  for (const StatePair& pair : state) pairs.push_back(nlohmann::json::array({pair.output, pair.input}));
  graph.metadata[kStateKey] = pairs.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<StatePair> merged_state(std::vector<StatePair> given, const std::vector<StatePair>& stored) {
  for (const StatePair& pair : stored) {
    if (std::ranges::find(given, pair.input, &StatePair::input) == given.end()) given.push_back(pair);
  }
  return given;
}

std::vector<StatePorts> ports_of(const Graph& graph, const std::vector<StatePair>& state) {
  std::vector<StatePorts> result;
  for (const StatePair& pair : state) {
    const StatePorts ports{position_of(graph.outputs(), pair.output, "output"),
                           position_of(graph.inputs(), pair.input, "input")};
    if (std::ranges::find(result, ports.input, &StatePorts::input) != result.end())
      fail_usage("{} feeds the input {} twice", spelled::option("state"), quote(pair.input));
    const TensorType& from = graph.type(graph.outputs()[ports.output].value);
    const TensorType& to = graph.type(graph.inputs()[ports.input].value);
    if (from.real() != to.real()) {
      fail_usage("{} cannot feed the output {} {} to the input {} {}", spelled::option("state"), quote(pair.output),
                 to_string(from.stored()), quote(pair.input), to_string(to.stored()));
    }
    result.push_back(ports);
  }
  return result;
}

}  // namespace npuc
