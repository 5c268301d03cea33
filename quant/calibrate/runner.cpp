#include "quant/calibrate/runner.h"

#include "delegate/delegate.h"

namespace npuc::calibrate {
namespace {

// Lowering renumbers values but keeps their origins, so each gets one more, which spells its id.
constexpr std::string_view kTag{"\0id ", 4};

bool is_watched(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  return producer != nullptr ? !is_view(*producer) : graph.is_input(value);
}

Graph tagged(Graph graph) {
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (is_watched(graph, value))
      graph.add_origin(value, {std::string(kTag) + std::to_string(index), graph.shape(value)});
  }
  return graph;
}

}  // namespace

ValueId behind_views(const Graph& graph, ValueId value) {
  for (const Node* node = graph.producer(value); node != nullptr && is_view(*node); node = graph.producer(value)) {
    value = node->input();
  }
  return value;
}

Runner::Runner(const Graph& graph, const Samples& samples, Use use)
    : lowered_(lower_plainly(use == Use::kWatching ? tagged(graph) : graph)),
      interpreter_(lowered_, {.threads = samples.state.empty() ? 1 : samples.threads, .max_memory = samples.max_memory},
                   use == Use::kWatching ? Interpreter::PrepareFor::kObserving : Interpreter::PrepareFor::kSpeed),
      state_(samples.state) {
  if (use == Use::kWatching) find_meanings(graph);
}

void Runner::find_meanings(const Graph& graph) {
  const Graph& lowered = lowered_.graph;
  meanings_.resize(lowered.value_count());
  std::vector<bool> found(graph.value_count());
  const auto visit = [&](ValueId holder) {
    for (const Origin& origin : lowered.origins(holder)) {
      if (!origin.name.starts_with(kTag)) continue;
      const auto value = static_cast<ValueId>(std::stoul(origin.name.substr(kTag.size())));
      if (found.at(index_of(value))) continue;
      found[index_of(value)] = true;
      meanings_[index_of(holder)].values.push_back(value);
      const Node* node = graph.producer(value);
      if (node != nullptr && node->output() == value) {
        meanings_[index_of(lowered.producer(holder)->input())].readers.push_back(node->id);
      }
    }
  };
  for (const Port& port : lowered.inputs()) visit(port.value);
  for (const NodeId id : lowered.sorted_nodes()) {
    for (const ValueId output : lowered.node(id).outputs) visit(output);
  }
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    require(is_view(node) || found[index_of(node.output())], "internal error: lost sight of {}", describe(node));
  }
}

std::vector<Tensor> Runner::run(const Sample& sample, const Watcher& watcher) {
  const Observer observer = [&](ValueId holder, const Tensor& tensor) {
    const Meaning& meaning = meanings_[index_of(holder)];
    for (const ValueId value : meaning.values) {
      if (watcher.on_value) watcher.on_value(value, tensor);
    }
    for (const NodeId reader : meaning.readers) {
      if (watcher.on_first_input) watcher.on_first_input(reader, tensor);
    }
  };
  std::vector<Tensor> outputs = interpreter_.run(state_.inputs_of(sample), meanings_.empty() ? Observer() : observer);
  state_.keep(outputs);
  return outputs;
}

}  // namespace npuc::calibrate
