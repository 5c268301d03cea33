#include "quant/calibrate/find_state.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::calibrate {
namespace {

// For each value, whether it depends on `input`.
std::vector<bool> computed_from(const Graph& graph, ValueId input) {
  std::vector<bool> reached(graph.value_count());
  for (std::vector<ValueId> pending = {input}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const Use use : graph.uses(value)) {
      for (const ValueId output : graph.node(use.node).outputs) {
        if (!reached[index_of(output)]) pending.push_back(output);
        reached[index_of(output)] = true;
      }
    }
  }
  return reached;
}

std::set<size_t> outputs_that_could_feed(const std::vector<Graph>& graphs, size_t input) {
  std::set<size_t> outputs;
  for (size_t port = 0; port < graphs[0].outputs().size(); ++port) outputs.insert(port);
  for (const Graph& graph : graphs) {
    const ValueId fed = graph.inputs()[input].value;
    const std::vector<bool> reached = computed_from(graph, fed);
    std::erase_if(outputs, [&](size_t port) {
      const ValueId value = graph.outputs()[port].value;
      return !reached[index_of(value)] || graph.type(value) != graph.type(fed) || graph.type(fed).elements() == 0;
    });
  }
  return outputs;
}

[[noreturn]] void refuse(const Graph& graph, const std::map<size_t, std::set<size_t>>& candidates) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> lines;
  for (const auto& [input, outputs] : candidates) {
    std::vector<std::string> choices;
    for (const size_t output : outputs)
      choices.push_back(spelled::words_by_name("state", {{graph.outputs()[output].name, graph.inputs()[input].name}}));
    if (choices.size() > kMostListed) choices.erase(choices.begin() + kMostListed, choices.end() - 1)[0] = "...";
    if (lines.size() < kMostListed) lines.push_back(join(choices, "  or  "));
  }
  fail(
      "the samples are all zeros for {}, as for state, and it is not clear which output feeds which. Add one of each "
      "line, or {} if they are meant to be zero:\n  {}",
      count_of(std::ssize(candidates), "input"), spelled::off("find_state"), join(lines, "\n  "));
}

}  // namespace

std::vector<StatePair> find_state(const std::vector<Graph>& graphs, const std::vector<StatePorts>& known,
                                  const std::vector<bool>& is_zero, Report& report) {
  const Graph& graph = graphs[0];
  if (std::ranges::count(is_zero, false) == 0) return {};  // All inputs are zero: empty data, not state.
  std::map<size_t, std::set<size_t>> candidates;
  for (size_t input = 0; input < is_zero.size(); ++input) {
    if (is_zero[input]) candidates[input] = outputs_that_could_feed(graphs, input);
  }
  const auto settle = [&](StatePorts ports) {
    candidates.erase(ports.input);
    for (auto& [input, outputs] : candidates) outputs.erase(ports.output);
  };
  for (const StatePorts& ports : known) settle(ports);

  // Pairs by elimination: a certain pair's output is no candidate for other inputs. So pairing the last layer's KV
  // cache settles the layer before it.
  std::vector<StatePair> found;
  const auto is_certain = [&](const auto& candidate) {
    const auto is_alike = [&](const auto& other) { return other.second == candidate.second; };
    return candidate.second.size() == 1 && std::ranges::count_if(candidates, is_alike) == 1;
  };
  for (auto next = std::ranges::find_if(candidates, is_certain); next != candidates.end();
       next = std::ranges::find_if(candidates, is_certain)) {
    const StatePorts ports{*next->second.begin(), next->first};
    const StatePair& pair =
        found.emplace_back(StatePair{graph.outputs()[ports.output].name, graph.inputs()[ports.input].name});
    report.push_back(
        {Remark::Kind::kWarning,
         "found-state",
         {pair.input},
         fmt::format("it is zero in every sample, and was taken for state: {}; {} leaves it zero",
                     spelled::words_by_name("state", {{pair.output, pair.input}}), spelled::off("find_state"))});
    settle(ports);
  }
  std::erase_if(candidates, [](const auto& candidate) { return candidate.second.empty(); });
  if (!candidates.empty()) refuse(graph, candidates);
  return found;
}

}  // namespace npuc::calibrate
