#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "npuc/compile.h"

// Needs Qualcomm's wheel, as device.h does.
namespace npuc {

/// What Qualcomm's compiler expects of one run. It is not a device's time.
struct NpuCost {
  int64_t cycles = 0;
  int64_t spilled_bytes = 0;  ///< Bytes that do not fit the on-chip memory.
  int64_t uncosted_ops = 0;   ///< Ops that Qualcomm has no cost for, and so `cycles` leaves out.
};

struct Estimate {
  std::string target;
  std::string soc;  ///< The SoC that the figures are for: the target, or the nearest that has an estimate.
  int vtcm_mb = 0;
  int finalization_mode = 0;

  std::optional<NpuCost> before;  ///< The source model as it is.
  std::string why_no_before;
  std::optional<NpuCost> plain;  ///< npuc's graph without the speed passes, if Qualcomm's compiler takes it.
  NpuCost after;                 ///< The graph that ships.

  int64_t graphs = 0;   ///< One for each set of input shapes. Each cost is their sum.
  int64_t cpu_ops = 0;  ///< `plain` and `after` leave these out.

  std::string to_text() const;
  std::string to_json() const;
};

Estimate estimate(const Compilation& compilation);

/// Only the graph that ships, and only for one of the model's graphs().
NpuCost estimate_graph(const Compilation& compilation, size_t graph);

/// Fails as estimate() and tuning would if the wheel is missing. Call it before long work.
void require_estimator();

}  // namespace npuc
