#pragma once

#include <array>
#include <functional>
#include <vector>

#include "quant/calibrate/calibration.h"
#include "quant/calibrate/judge.h"

namespace npuc::calibrate {

// What rounding each tensor alone adds to the noise of the outputs.
struct Sensitivity {
  std::vector<std::vector<size_t>>
      groups_of;                             // By layer: those that it is the first to write, or to read from outside.
  std::vector<std::array<Noise, 4>> groups;  // By group, and then by Rung.
  std::vector<Noise> weights;                // By layer, at the plan's scheme.
};

// Runs the float graph on the judge's probe with one stretch of layers rounded at a time, and splits the noisiest
// stretch again while that matters to `budget`. The number of runs is bounded, so the time grows with the graph and not
// with its square. `on_run` is called after each.
Sensitivity measure_sensitivity(Calibration& calibration, const Scheme& scheme, const Judge& judge, double budget,
                                const std::function<void()>& on_run);

}  // namespace npuc::calibrate
