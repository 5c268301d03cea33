#pragma once

#include <vector>

#include "core/ir/report.h"
#include "core/ir/state.h"

namespace npuc::calibrate {

// An input that is zero in every sample is state if an output that depends on it could feed it, in each of the graphs.
// Calibrating on those zeros would leave no range for the values that it has in use. Gives the pairs that are not
// `known` already, and fails where the pairing is ambiguous.
std::vector<StatePair> find_state(const std::vector<Graph>& graphs, const std::vector<StatePorts>& known,
                                  const std::vector<bool>& is_zero, Report& report);

}  // namespace npuc::calibrate
