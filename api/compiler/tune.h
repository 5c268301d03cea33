#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/pipeline/pipeline.h"

namespace npuc {

// How a compilation departs from the speed passes' own rules.
struct Tuning {
  std::vector<std::string> left_out;  // Speed passes.
  SpeedChoices choices;
  int finalization_mode = 0;

  void apply(PipelineOptions& options) const;
};

// Changes one thing at a time, and keeps each change that lowers Qualcomm's estimate for the graphs together.
Tuning tune(std::span<const Graph> plain, const PipelineOptions& options, Report& report);

}  // namespace npuc
