#pragma once

#include "quant/calibrate/encode.h"
#include "quant/calibrate/stages.h"

namespace npuc::calibrate {

struct Widening {
  std::vector<LayerChoice> layers;
  double sqnr_db = 0;  // Of the worst output, over all the samples.
};

// The cheapest choices that the search finds to reach the figure; or, if none do, those that come closest.
Widening widen_to(double target_db, Calibration& calibration, const Plan& plan, const Samples& samples,
                  const Stages& stages);

// The user's own choices come last, so that they count.
Plan with_choices(Plan plan, const std::vector<LayerChoice>& layers);

}  // namespace npuc::calibrate
