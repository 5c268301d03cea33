#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/executors/onnx_runtime.h"

namespace npuc {

// Asks Qualcomm's compiler for its cycle estimate. The compiler has one for a few SoCs only, so for any other target
// the nearest of them stands in, with the target's on-chip memory. A failure of the compiler throws a WorkerFailure.
class Estimator {
 public:
  Estimator(const Target& target, int64_t max_memory);

  const Target& soc() const { return soc_; }

  // The sum over the NPU partitions of graphs that have been placed and named.
  CycleEstimate of_graphs(std::span<const Graph> shipped, int finalization_mode);

  // The estimate for a whole ONNX file on the NPU. `like` is a graph of about its size, which sets the time limit.
  CycleEstimate of_file(const std::string& path, const Graph& like, int finalization_mode);

  const std::string& scratch_folder() { return runtime().folder(); }

 private:
  OnnxRuntime& runtime();

  Target soc_;
  int64_t max_memory_;
  std::unique_ptr<OnnxRuntime> runtime_;
};

// "1.234 M cycles"
std::string format_cycles(int64_t cycles);

}  // namespace npuc
