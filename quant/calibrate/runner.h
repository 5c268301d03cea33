#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "quant/calibrate/samples.h"
#include "runtime/executors/stream.h"
#include "runtime/interpreter/interpreter.h"
#include "validate/nodes.h"

namespace npuc::calibrate {

// A view holds the numbers of its input, so it is not watched.
using validation::is_view;
ValueId behind_views(const Graph& graph, ValueId value);

// Both callbacks get the ids of the graph that the runner was given. A layout-bound op's tensors come channels last.
struct Watcher {
  std::function<void(ValueId, const Tensor&)> on_value;
  std::function<void(NodeId, const Tensor&)> on_first_input;
};

// Runs each sample on the entry that it fits, and feeds the state back.
class Runner {
 public:
  enum class Use : uint8_t { kOutputs, kWatching };

  // For a joined, channels-first graph, in float32.
  Runner(const Graph& joined, const Samples& samples, Use use);
  // For its entries as they are placed, with the NPU's floats in fp16.
  Runner(std::vector<LoweredGraph> entries, const Samples& samples);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // Without state, any number of threads may call this at once. With it, the samples come in order.
  std::vector<Tensor> run(const Sample& sample, const Watcher& watcher = {});
  // What run() would feed the graph.
  std::vector<Tensor> inputs_of(const Sample& sample) const { return state_.inputs_of(sample); }

 private:
  struct Loaded;

  std::vector<std::unique_ptr<Loaded>> entries_;  // Null for those that no sample fits.
  FedBackState state_;
};

}  // namespace npuc::calibrate
