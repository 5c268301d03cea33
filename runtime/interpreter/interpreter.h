#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "npuc/session_options.h"
#include "runtime/executors/executor.h"

namespace npuc {

// Gets a copy, in the graph's own type and layout, that it may keep.
using Observer = std::function<void(ValueId, const Tensor&)>;

// A node, or several that were fused at load, as the interpreter runs it.
struct StepProfile {
  std::vector<NodeId> nodes;
  std::string kernel;
  double seconds = 0;
  bool only_rounds = false;  // It rounds a tensor of the node to half precision.
};

// Runs a lowered graph on the host. Memory is planned, kernels are chosen and weights are packed once, here. Any
// number of threads may call the const functions at once; each call in flight has its own arena.
class Interpreter final : public Executor {
 public:
  // Fusing hides tensors, so observing and run_node() need a second, unfused executable. Whichever is not prepared at
  // load is prepared when first needed. The results are the same.
  enum class PrepareFor : uint8_t { kSpeed, kObserving };

  // The graph must outlive the interpreter, unchanged. Weights past `most_packed_bytes` are packed anew in each run.
  explicit Interpreter(const LoweredGraph& lowered, const SessionOptions& options = {},
                       PrepareFor purpose = PrepareFor::kSpeed, int64_t most_packed_bytes = INT64_MAX);
  Interpreter(Interpreter&&) noexcept;
  Interpreter& operator=(Interpreter&&) noexcept;
  ~Interpreter() override;

  const Graph& graph() const;

  // Inputs and outputs are in the order of the graph's ports. An input must have its port's stored type and shape.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const override { return run(inputs, {}); }

  // The observer sees each input, and then each node's outputs as they are written, on the calling thread.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Observer& observer) const;

  // The same, and gives the time of each step.
  std::vector<StepProfile> profile(std::span<const Tensor> inputs) const;

  // One node alone, on a tensor for each of its inputs, constants too; the outputs have the node's own types. It is
  // fastest with the node's own input types and constants, but takes any encoding of the same real types.
  std::vector<Tensor> run_node(NodeId node, std::span<const Tensor> inputs) const;

  // What "auto" and 0 threads came to.
  std::string_view kernels() const;
  int threads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The memory that the graph's activations take when nothing is fused. It packs no weights.
int64_t arena_bytes(const LoweredGraph& lowered);

}  // namespace npuc
