#pragma once

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"

// The rewrites of a float graph that come before its calibration.
namespace npuc::calibrate {

struct Plan;
struct QuantizerOptions;
struct Samples;

struct Preparation {
  const QuantizerOptions* options = nullptr;
  const Plan* plan = nullptr;
  const Samples* samples = nullptr;  // Null if there are none.
};

// Per-channel scales need a ConvTranspose of one group.
RewriteResult ungroup_quantized_deconv(const Graph& graph, const Node& node, const Preparation& preparation);

// So that bias correction has something to correct.
RewriteResult add_zero_bias(const Graph& graph, const Node& node, const Preparation& preparation);

bool clamp_masks(Graph& graph, Report& report, const Preparation& preparation);

}  // namespace npuc::calibrate
