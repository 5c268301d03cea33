#pragma once

#include "core/ir/program.h"
#include "core/ir/report.h"

namespace npuc::calibrate {

struct Preparation;

// The stretches of the pass list that the quantizer needs. A trial is neither verified nor dumped.
class Stages {
 public:
  virtual ~Stages() = default;

  // Makes a float graph, as imported, canonical and ready to be calibrated.
  virtual void prepare(Graph& graph, const Preparation& preparation, Report& report) = 0;

  // Makes an encoded graph what compiling it would: tidied, repaired, worked around and named.
  virtual Graph finish(Graph encoded, Report& report) = 0;
  virtual Graph finish_trial(Graph encoded, Report& report) const = 0;

  // A finished graph as the host would run it. Reports the fallbacks and the warnings.
  virtual LoweredGraph lower_trial(Graph finished, Report& report) const = 0;
};

}  // namespace npuc::calibrate
