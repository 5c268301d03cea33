#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ir/sample.h"
#include "core/ir/state.h"
#include "delegate/target/target.h"
#include "npuc/session_options.h"

namespace npuc::validation {

// What to validate, and how. Samples and state are indexed by the float model's inputs and outputs.
struct Request {
  struct Threshold {
    std::string glob;
    double db = 0;
  };

  // These two are called on the calling thread, in order of samples. The outputs are by the float model's ports, and
  // one that the quantized model lacks has no data.
  std::function<std::optional<Sample>()> next_sample;
  std::function<void(int64_t sample, std::span<const Tensor> expected, std::span<const Tensor> actual)> on_outputs;
  int64_t sample_count = 0;  // 0 if it is not known.

  SessionOptions session;
  Target target;  // Advice is limited to what this target can run.
  std::vector<StatePorts> state;
  std::vector<Threshold> min_sqnr;
  std::vector<std::string> ignore;
  std::span<const int64_t> labels;
};

}  // namespace npuc::validation
