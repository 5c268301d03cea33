#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/interpreter/interpreter.h"
#include "validate/values.h"

namespace npuc::validation {

// An error this far above Replay::rounding_noise() is not from rounding.
inline constexpr double kBeyondRoundingDb = 13;

// Runs nodes of the quantized graph on values that have not been rounded. A node computes in float, with its own
// weights, and only its result is rounded. So what it gets wrong is its own doing, and not that of its input's
// encoding.
class Replay {
 public:
  // A value as it was computed: `exact` before its Storage rounds it, and `held` after. Both are real numbers, in the
  // graph's layout.
  struct Step {
    ValueId value;
    const Tensor& exact;
    const Tensor& held;
    std::span<const Tensor> operands;  // What its node read; nothing for an input.
  };

  // Gives a graph input, or a value whose node is not among those that are run.
  using Source = std::function<Tensor(ValueId)>;

  // Gives what the readers of the value see.
  using Visitor = std::function<Tensor(const Step&)>;

  // The graph must outlive it.
  Replay(const LoweredGraph& lowered, const SessionOptions& options);
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  const Graph& graph() const { return graph_; }
  const std::vector<NodeId>& nodes() const { return nodes_; }
  const Storage& storage(ValueId value) const { return storages_[index_of(value)]; }

  // Whether its producer only passes on values that are already stored this way, as a MaxPool does.
  bool is_passed_on(ValueId value) const;
  bool rounds(ValueId value) const { return storage(value).rounds() && !is_passed_on(value); }

  // Rounds the graph inputs that are named, and then runs the nodes, which are in order.
  void run(std::span<const ValueId> inputs, std::span<const NodeId> nodes, const Source& source,
           const Visitor& visit) const;
  void run_all(const Source& source, const Visitor& visit) const;

  // The noise that the step is expected to get from the rounding of its node's quantized constants, or of the one at
  // `slot`. It is measured by adding random noise of up to half a step to the constant.
  double rounding_noise(const Step& step) const;
  double rounding_noise(const Step& step, size_t slot) const;

 private:
  std::vector<Tensor> compute(const Node& node, std::span<const Tensor> operands) const;
  LoweredGraph make_twin();

  const Graph& graph_;
  std::vector<NodeId> nodes_;
  std::vector<Storage> storages_;
  std::vector<bool> in_half_;  // By node.

  // `twin_` has each node's float form, so that the interpreter packs its weights once. `twins_` gives its id, by node.
  std::vector<std::optional<NodeId>> twins_;
  LoweredGraph twin_;
  std::optional<Interpreter> interpreter_;
};

}  // namespace npuc::validation
