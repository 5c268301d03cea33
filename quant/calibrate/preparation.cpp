#include "quant/calibrate/preparation.h"

#include <algorithm>

#include "canonicalize/rewrites.h"
#include "core/ir/ops/weighted.h"
#include "quant/calibrate/masks.h"
#include "quant/calibrate/quantizer.h"

namespace npuc::calibrate {

RewriteResult ungroup_quantized_deconv(const Graph& graph, const Node& node, const Preparation& preparation) {
  const auto stays_float = [&](const LayerChoice& layer) {
    return layer.scheme.is_float() && is_matched(layer.glob, node);
  };
  if (!has_float_weight(graph, node) || std::ranges::any_of(*preparation.choices, stays_float)) return kNoMatch;
  return canonical::ungroup_any_deconv(graph, node);
}

RewriteResult add_zero_bias(const Graph& graph, const Node& node, const Preparation& preparation) {
  if (preparation.samples == nullptr || !preparation.options->bias_correction) return kNoMatch;
  if (!has_float_weight(graph, node) || node.inputs.size() > 2) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  const int64_t channels = output.shape[ops::channel_axis(node.op, output.rank())];
  Patch patch(graph, node);
  const ValueId bias = patch.constant(Tensor::of({channels}, std::vector<float>(channels)), layer_name(node) + ".bias");
  return patch.rebuild(node, node.op, {node.input(0), node.input(1), bias});
}

bool clamp_masks(Graph& graph, Report& report, const Preparation& preparation) {
  if (preparation.samples == nullptr || preparation.options->encodings) return false;
  const size_t known = report.size();
  clamp_masks(graph, *preparation.samples, report);
  return report.size() > known;
}

}  // namespace npuc::calibrate
