#include "quant/calibrate/quantizer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "canonicalize/canonicalize.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "quant/calibrate/finish.h"
#include "quant/calibrate/masks.h"
#include "quant/quant.h"

namespace npuc::calibrate {
namespace {

using Kind = Remark::Kind;

void require_float(const Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const auto is_encoded = [&](ValueId value) { return graph.encoding(value).has_value(); };
    const bool is_quantized = is_encoded(node.output()) ||
                              std::any_of(node.inputs.begin(), node.inputs.end(), is_encoded) ||
                              node.op.is<ops::DynamicQuantizeLinear>() || node.op.is<ops::QuantizeLinear>() ||
                              node.op.is<ops::DequantizeLinear>();
    require(!is_quantized, "the model is already quantized, at {}; give the float model, or compile this one",
            quote(layer_name(node)));
  }
}

// So that there is something to correct.
RewriteResult add_zero_bias(const Graph& graph, const Node& node) {
  if (!has_float_weight(graph, node) || node.inputs.size() > 2) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  const int64_t channels = output.shape[ops::channel_axis(node.op, output.rank())];
  Patch patch(graph, node);
  const ValueId bias = patch.constant(Tensor::of({channels}, std::vector<float>(channels)), layer_name(node) + ".bias");
  return patch.rebuild(node, node.op, {node.input(0), node.input(1), bias});
}

void prepare(Graph& graph, const Samples* samples, const Plan& plan, const QuantizerOptions& options, Report& report) {
  PassRunner runner(report);
  canonicalize(graph, {options.target}, runner);
  const auto ungroup = [&](const Graph& current, const Node& node) -> RewriteResult {
    const auto stays_float = [&](const LayerChoice& layer) {
      return layer.scheme.is_float() && is_matched(layer.glob, node);
    };
    if (!has_float_weight(current, node) || std::any_of(plan.layers.begin(), plan.layers.end(), stays_float))
      return kNoMatch;
    return canonical::ungroup_any_deconv(current, node);
  };
  runner.run(rewrite_pass("ungroup-deconv", ungroup), graph);
  if (samples != nullptr && options.bias_correction) runner.run(rewrite_pass("add-bias", add_zero_bias), graph);
  graph.compact();
  if (samples != nullptr && !options.encodings) clamp_masks(graph, *samples, report);
}

std::set<std::string> layers_on_the_cpu(const Report& remarks) {
  std::set<std::string> names;
  for (const Remark& remark : remarks) {
    if (remark.kind == Kind::kFallback && !remark.sources.empty()) names.insert(remark.sources[0]);
  }
  return names;
}

// A comparison with infinity, say. No range holds that, and fp16 does.
std::vector<LayerChoice> layers_with_infinite_constants(const Graph& graph) {
  const auto is_infinite = [&](ValueId value) {
    const Tensor* constant = graph.constant(value);
    return constant != nullptr && constant->type.dtype == DataType::kFloat32 &&
           std::ranges::any_of(constant->values<float>(), [](float element) { return std::isinf(element); });
  };
  std::vector<LayerChoice> layers;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is_elementwise() && std::ranges::any_of(node.inputs, is_infinite))
      layers.push_back(choice_for(layer_name(node), kFp16));
  }
  return layers;
}

struct Attempt {
  Graph graph;
  Report repairs;
  Report placement;
};

Attempt attempt(Calibration& calibration, const Plan& plan) {
  const Target& target = calibration.options().target;
  Attempt result;
  result.graph = finish(encode(calibration, plan), target, result.repairs);
  result.placement = placement_remarks(result.graph, target);
  return result;
}

// HTP has a few ops only in fp16. That beats the CPU.
std::set<std::string> layers_for_fp16(const Calibration& calibration, const Attempt& quantized) {
  std::set<std::string> names = layers_on_the_cpu(quantized.placement);
  if (names.empty()) return names;
  const Target& target = calibration.options().target;
  Report ignored;
  for (const std::string& name :
       layers_on_the_cpu(placement_remarks(finish(calibration.graph(), target, ignored), target)))
    names.erase(name);
  return names;
}

void report_unseen(const Calibration& calibration, Report& report) {
  const std::vector<std::string> names = calibration.unseen_tensors();
  if (names.empty()) return;
  if (calibration.sample_count() == 0) {
    fail("the encodings leave out {}; add them, or give --calibration:\n  {}", count_of(std::ssize(names), "tensor"),
         quote_list(names, names.size()));
  }
  report.push_back({Kind::kWarning,
                    "all-zero",
                    {},
                    fmt::format("zero in every sample, and so given the range -1 to 1: {}", quote_list(names))});
}

}  // namespace

Quantized quantize_graph(Graph graph, const Samples* samples, const QuantizerOptions& options, Report& report) {
  graph.compact();
  require_float(graph);
  Plan plan = options.plan;
  check_choices(graph, plan.layers);
  if (options.encodings) plan = with_choices(plan, apply_encodings(graph, *options.encodings, options.is_cut, report));
  prepare(graph, samples, plan, options, report);

  Calibration calibration(std::move(graph), samples, options);
  if (!options.encodings) plan = with_choices(plan, layers_with_infinite_constants(calibration.graph()));
  Attempt best = attempt(calibration, plan);
  std::set<std::string> in_fp16 = options.encodings ? std::set<std::string>() : layers_for_fp16(calibration, best);
  std::vector<LayerChoice> choices;
  for (const std::string& name : in_fp16) choices.push_back(choice_for(name, kFp16));
  plan = with_choices(plan, choices);
  Quantized result{.samples = calibration.sample_count()};
  if (options.target_sqnr && samples != nullptr) {
    result.widening = widen_to(*options.target_sqnr, calibration, plan, *samples);
    plan = with_choices(plan, result.widening->layers);
  }
  if (!in_fp16.empty() || result.widening) best = attempt(calibration, plan);

  // Q/DQ on both sides of a lone op reads as a quantized op, so it may be on the CPU after all.
  for (const std::string& name : layers_on_the_cpu(best.placement)) in_fp16.erase(name);
  for (const std::string& name : in_fp16) {
    report.push_back({Kind::kWarning,
                      "stays-fp16",
                      {name},
                      fmt::format("{} cannot run this quantized, so it stays fp16", options.target.name)});
  }
  report_unseen(calibration, report);
  // Our own float biases become int32 as a matter of course. Only a change to the user's encodings is news.
  for (Remark& remark : best.repairs) {
    if (remark.kind == Kind::kRepair && options.encodings && !quant::repairs_float_bias(remark))
      report.push_back(std::move(remark));
  }
  for (Remark& remark : best.placement) report.push_back(std::move(remark));
  result.graph = std::move(best.graph);
  return result;
}

}  // namespace npuc::calibrate
