#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/ir/sample.h"
#include "core/ir/state.h"

namespace npuc::calibrate {

// Calibration data. It is never held whole, so every pass reads it again.
struct Samples {
  std::function<void(const std::function<void(Sample)>& take)> read;
  std::vector<StatePorts> state;
  int threads = 1;
  int64_t max_memory = 0;
};

// What is left to do for a sample on the calling thread. It may be empty.
using Merge = std::function<void()>;

// One pass. Several samples are worked on at once, unless there is state. The merges run in the samples' order, so
// that sums do not depend on the threads. A failure names its sample. Gives the number of samples.
int64_t for_each_sample(const Samples& samples, const std::function<Merge(const Sample&)>& work);

}  // namespace npuc::calibrate
