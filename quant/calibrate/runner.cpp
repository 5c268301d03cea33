#include "quant/calibrate/runner.h"

#include <string>
#include <unordered_map>
#include <utility>

#include "delegate/delegate.h"
#include "quant/calibrate/entries.h"

namespace npuc::calibrate {

struct Meaning {
  std::vector<ValueId> values;
  std::vector<NodeId> readers;
};

namespace {

// Lowering renumbers values but keeps their origins, so each watched value gets an origin that no other has.
using ValuesByOrigin = std::unordered_map<std::string, ValueId>;

bool is_watched(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  return producer != nullptr ? !is_view(*producer) : graph.is_input(value);
}

ValuesByOrigin add_origins_to_watch(Graph& graph) {
  ValuesByOrigin watched;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (!is_watched(graph, value)) continue;
    const std::string name = '\0' + std::to_string(index);  // Unlike the name of any tensor.
    graph.add_origin(value, {name, graph.shape(value)});
    watched.emplace(name, value);
  }
  return watched;
}

// For each lowered value, the original values that it holds and the original nodes whose first input it is.
std::vector<Meaning> find_meanings(const Graph& graph, const Graph& lowered, const ValuesByOrigin& watched,
                                   std::vector<bool>& found) {
  std::vector<Meaning> meanings(lowered.value_count());
  const auto visit = [&](ValueId holder) {
    for (const Origin& origin : lowered.origins(holder)) {
      const auto known = watched.find(origin.name);
      if (known == watched.end() || found[index_of(known->second)]) continue;
      const ValueId value = known->second;
      found[index_of(value)] = true;
      meanings[index_of(holder)].values.push_back(value);
      const Node* node = graph.producer(value);
      if (node != nullptr && node->output() == value)
        meanings[index_of(lowered.producer(holder)->input())].readers.push_back(node->id);
    }
  };
  for (const Port& port : lowered.inputs()) visit(port.value);
  for (const NodeId id : lowered.sorted_nodes()) {
    for (const ValueId output : lowered.node(id).outputs) visit(output);
  }
  return meanings;
}

SessionOptions session_options(const Samples& samples, Precision precision) {
  SessionOptions options;
  options.threads = samples.state.empty() ? 1 : samples.threads;
  options.max_memory = samples.max_memory;
  options.precision = precision;
  return options;
}

// Limits the memory for packed weights, since packing all of a large model's would double its memory.
int64_t most_packed_bytes(const Graph& graph, int64_t max_memory) {
  constexpr int64_t kLeastBudget = int64_t{384} << 20;
  int64_t weights = 0;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    if (const Tensor* constant = graph.constant(static_cast<ValueId>(index))) weights += constant->data.size();
  }
  const int64_t budget = std::max(kLeastBudget, weights / 8);
  return max_memory > 0 ? std::min(budget, max_memory / 4) : budget;
}

}  // namespace

struct Runner::Loaded {
  Loaded(LoweredGraph graph, const SessionOptions& options, Use use)
      : lowered(std::move(graph)),
        interpreter(lowered, options,
                    use == Use::kWatching ? Interpreter::PrepareFor::kObserving : Interpreter::PrepareFor::kSpeed,
                    most_packed_bytes(lowered.graph, options.max_memory)) {}

  LoweredGraph lowered;
  Interpreter interpreter;
  std::vector<Meaning> meanings;
};

ValueId behind_views(const Graph& graph, ValueId value) {
  for (const Node* node = graph.producer(value); node != nullptr && is_view(*node); node = graph.producer(value)) {
    value = node->input();
  }
  return value;
}

Runner::Runner(const Graph& joined, const Samples& samples, Use use)
    : entries_(samples.by_entry.size()), state_(samples.state) {
  Graph source = joined;
  const ValuesByOrigin watched = use == Use::kWatching ? add_origins_to_watch(source) : ValuesByOrigin();
  std::vector<bool> found(joined.value_count());
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    if (use != Use::kWatching && samples.by_entry[entry] == 0) continue;
    LoweredGraph lowered = lower_plainly(entry_of(source, entry, entries_.size()));
    std::vector<Meaning> meanings;
    if (use == Use::kWatching) meanings = find_meanings(joined, lowered.graph, watched, found);
    if (samples.by_entry[entry] == 0) continue;
    entries_[entry] = std::make_unique<Loaded>(std::move(lowered), session_options(samples, Precision::kFp32), use);
    entries_[entry]->meanings = std::move(meanings);
  }
  if (use != Use::kWatching) return;
  for (const NodeId id : joined.sorted_nodes()) {
    const Node& node = joined.node(id);
    require(is_view(node) || found[index_of(node.output())], "internal error: lost sight of {}", describe(node));
  }
}

Runner::Runner(std::vector<LoweredGraph> entries, const Samples& samples)
    : entries_(entries.size()), state_(samples.state) {
  for (size_t entry = 0; entry < entries.size(); ++entry) {
    if (samples.by_entry[entry] == 0) continue;
    entries_[entry] =
        std::make_unique<Loaded>(std::move(entries[entry]), session_options(samples, Precision::kFp16), Use::kOutputs);
  }
}

Runner::~Runner() = default;

std::vector<Tensor> Runner::run(const Sample& sample, const Watcher& watcher) {
  const Loaded* entry = entries_[sample.graph].get();
  require(entry != nullptr, "the calibration data had no sample of this shape when first read");
  const Observer observer = [&](ValueId holder, const Tensor& tensor) {
    const Meaning& meaning = entry->meanings[index_of(holder)];
    for (const ValueId value : meaning.values) {
      if (watcher.on_value) watcher.on_value(value, tensor);
    }
    for (const NodeId reader : meaning.readers) {
      if (watcher.on_first_input) watcher.on_first_input(reader, tensor);
    }
  };
  std::vector<Tensor> outputs =
      entry->interpreter.run(state_.inputs_of(sample), entry->meanings.empty() ? Observer() : observer);
  state_.keep(outputs);
  return outputs;
}

}  // namespace npuc::calibrate
