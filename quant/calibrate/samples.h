#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/ir/sample.h"
#include "core/ir/state.h"

namespace npuc::calibrate {

inline constexpr int kMostInFlight = 8;  // Each holds all the activations of a run.

// Calibration data. It is never held whole, so every pass reads it again.
struct Samples {
  std::function<void(const std::function<void(Sample)>& take)> read;
  std::vector<int64_t> by_entry = {0};  // How many there are of each shape.
  std::vector<StatePorts> state;
  int threads = 1;
  int64_t max_memory = 0;
  bool holds_some_out = false;  // Whether some samples are kept out of calibration, for scoring.

  // The last `run` samples of each `period` are held out. A stream's go in runs, since its neighbours are so alike.
  struct Rhythm {
    int64_t period;
    int64_t run;
  };

  int64_t count() const;
  Rhythm rhythm() const;
  bool is_held_out(const Sample& sample) const;
  // Those of one shape, for its graph alone.
  Samples of_entry(size_t entry) const;
};

// What is left to do for a sample on the calling thread. It may be empty.
using Merge = std::function<void()>;

// One pass. Several samples are worked on at once, unless there is state. The merges run in the samples' order, so
// that sums do not depend on the threads. A failure names its sample.
void for_each_sample(const Samples& samples, const std::function<Merge(const Sample&)>& work);

}  // namespace npuc::calibrate
