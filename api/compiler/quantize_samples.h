#pragma once

#include <string>
#include <vector>

#include "core/ir/report.h"
#include "npuc/quantize.h"
#include "quant/calibrate/samples.h"

namespace npuc {

// Reads the data once, to count it and to find state that no option names. Stores all the state in the graphs, and adds
// the files that were read to `files`. The result refers to `data` and `options`.
calibrate::Samples survey_samples(const std::optional<Data>& data, std::vector<Graph>& graphs,
                                  const QuantizeOptions& options, std::vector<std::string>& files, Report& report);

}  // namespace npuc
