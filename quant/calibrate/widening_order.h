#pragma once

#include <vector>

#include "quant/calibrate/sensitivity.h"

namespace npuc::calibrate {

// Layers that widen together.
struct Step {
  Choices choices;
  double cost = 0;        // The cost that this step adds.
  double noise_left = 0;  // The worst output part's estimated noise, after this step and those before it.
};

// Steps in the order of most noise removed for the cost added, taking the noises to add up. The first has no choices,
// and the cost of the plan itself. A later choice for a layer is wider than an earlier one. The `fixed` layers are left
// alone, and at least half of the multiply-adds stay on the NPU.
std::vector<Step> widening_order(const Calibration& calibration, const Plan& plan, const Choices& fixed,
                                 const Sensitivity& sensitivity, double budget);

}  // namespace npuc::calibrate
