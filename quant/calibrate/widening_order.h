#pragma once

#include "quant/calibrate/sensitivity.h"

namespace npuc::calibrate {

// Choices in the order of most noise removed for the work added, taking the layers' noises to add up. A later choice
// for a layer is wider than an earlier one, and with all of them every layer is as wide as the target allows. Layers
// that the plan names are left alone.
std::vector<LayerChoice> widening_order(const Calibration& calibration, const Plan& plan,
                                        const std::vector<Layer>& layers);

}  // namespace npuc::calibrate
