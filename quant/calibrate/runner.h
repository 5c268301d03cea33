#pragma once

#include <functional>
#include <vector>

#include "quant/calibrate/samples.h"
#include "runtime/executors/stream.h"
#include "runtime/interpreter/interpreter.h"
#include "validate/nodes.h"

namespace npuc::calibrate {

// A view holds the numbers of its input, so it is not watched.
using validation::is_view;
ValueId behind_views(const Graph& graph, ValueId value);

// Both speak in the ids of the graph that the runner was given. A layout-bound op's tensors come channels last.
struct Watcher {
  std::function<void(ValueId, const Tensor&)> on_value;
  std::function<void(NodeId, const Tensor&)> on_first_input;
};

// Runs a channels-first graph on samples, and feeds its state back.
class Runner {
 public:
  enum class Use : uint8_t { kOutputs, kWatching };

  Runner(const Graph& graph, const Samples& samples, Use use);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // Without state, any number of threads may call this at once. With it, the samples come in order.
  std::vector<Tensor> run(const Sample& sample, const Watcher& watcher = {});

 private:
  struct Meaning {
    std::vector<ValueId> values;
    std::vector<NodeId> readers;
  };

  void find_meanings(const Graph& graph);

  LoweredGraph lowered_;
  Interpreter interpreter_;
  std::vector<Meaning> meanings_;  // By lowered value.
  FedBackState state_;
};

}  // namespace npuc::calibrate
