#pragma once

#include "quant/calibrate/trials.h"

namespace npuc::calibrate {

struct Goal {
  double sqnr_db = 0;
  // Decides the result when the goal is out of reach: if true, the best plan; if false, the cheapest close to the best.
  bool is_required = false;
};

struct Widening {
  Choices choices;
  Score score;
};

// The cheapest choices that the search finds to take the plan from its score to the goal. The `fixed` layers stay.
Widening widen_to(const Goal& goal, const Plan& plan, const Score& score, const Choices& fixed, Trials& trials);

}  // namespace npuc::calibrate
