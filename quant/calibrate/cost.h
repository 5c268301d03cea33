#pragma once

#include "quant/calibrate/calibration.h"

// What a plan costs on the device, in cycles of the NPU. Only ratios matter.
namespace npuc::calibrate {

double cost_of(const Graph& graph, const Node& node, const Scheme& scheme);
// The cost of converting a tensor from one precision to another.
double conversion_cost(int64_t elements, Rung from, Rung to);

// The layers that are better on the CPU than in a small NPU partition between layers that the plan puts there.
Choices layers_not_worth_a_partition(const Calibration& calibration, const Plan& plan);

}  // namespace npuc::calibrate
