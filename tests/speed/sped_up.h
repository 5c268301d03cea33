#pragma once

#include "delegate/speed/speed.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {

// The graph after these speed passes. Fails the test unless each node that was legal still is, and the outputs on
// seeded input have the same bits; or, where the graph is float, agree to 1e-5 of their range.
Outcome sped_up(const Graph& before, const std::vector<Pass>& passes);
Outcome sped_up(const Graph& before, const speed::SpeedRewrite& rewrite);

}  // namespace npuc::testing
