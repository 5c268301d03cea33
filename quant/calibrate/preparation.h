#pragma once

#include <vector>

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"

// The rewrites of a float graph that come before its calibration.
namespace npuc::calibrate {

struct LayerChoice;
struct QuantizerOptions;
struct Samples;

struct Preparation {
  const QuantizerOptions* options = nullptr;
  const std::vector<LayerChoice>* choices = nullptr;
  const Samples* samples = nullptr;  // Those of this shape. Null if no shape has any.
  bool is_only_shape = true;
};

// Per-channel scales need a ConvTranspose of one group.
RewriteResult ungroup_quantized_deconv(const Graph& graph, const Node& node, const Preparation& preparation);

// Adds a zero bias, so that bias correction has a tensor to adjust.
RewriteResult add_zero_bias(const Graph& graph, const Node& node, const Preparation& preparation);

// Each of these is in a file of its own, which opens with what it does.
bool smooth_outliers(Graph& graph, Report& report, const Preparation& preparation);
RewriteResult compute_in_integers(const Graph& graph, const Node& node, const Preparation& preparation);
RewriteResult tabulate_angles(const Graph& graph, const Node& node, const Preparation& preparation);

bool clamp_masks(Graph& graph, Report& report, const Preparation& preparation);

}  // namespace npuc::calibrate
