#include "quant/calibrate/quantizer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "quant/calibrate/preparation.h"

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

Attempt attempt(Calibration& calibration, const Plan& plan, Stages& stages) {
  Attempt result;
  result.graph = stages.finish(encode(calibration, plan), result.repairs);
  stages.lower_trial(result.graph, result.placement);
  return result;
}

// HTP has a few ops only in fp16. That beats the CPU.
std::set<std::string> layers_for_fp16(const Calibration& calibration, const Attempt& quantized, const Stages& stages) {
  std::set<std::string> names = layers_on_the_cpu(quantized.placement);
  if (names.empty()) return names;
  Report in_float;
  stages.lower_trial(stages.finish_trial(calibration.graph(), in_float), in_float);
  for (const std::string& name : layers_on_the_cpu(in_float)) names.erase(name);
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

Quantized quantize_graph(Graph graph, const Samples* samples, const QuantizerOptions& options, Stages& stages,
                         Report& report) {
  graph.compact();
  require_float(graph);
  Plan plan = options.plan;
  check_choices(graph, plan.layers);
  if (options.encodings) plan = with_choices(plan, apply_encodings(graph, *options.encodings, options.is_cut, report));
  stages.prepare(graph, {&options, &plan, samples}, report);

  Calibration calibration(std::move(graph), samples, options);
  if (!options.encodings) plan = with_choices(plan, layers_with_infinite_constants(calibration.graph()));
  Attempt best = attempt(calibration, plan, stages);
  std::set<std::string> in_fp16 =
      options.encodings ? std::set<std::string>() : layers_for_fp16(calibration, best, stages);
  std::vector<LayerChoice> choices;
  for (const std::string& name : in_fp16) choices.push_back(choice_for(name, kFp16));
  plan = with_choices(plan, choices);
  Quantized result{.samples = calibration.sample_count()};
  if (options.target_sqnr && samples != nullptr) {
    result.widening = widen_to(*options.target_sqnr, calibration, plan, *samples, stages);
    plan = with_choices(plan, result.widening->layers);
  }
  if (!in_fp16.empty() || result.widening) best = attempt(calibration, plan, stages);

  // Q/DQ on both sides of a lone op reads as a quantized op, so it may be on the CPU after all.
  for (const std::string& name : layers_on_the_cpu(best.placement)) in_fp16.erase(name);
  for (const std::string& name : in_fp16) {
    report.push_back({Kind::kWarning,
                      "stays-fp16",
                      {name},
                      fmt::format("{} cannot run this quantized, so it stays fp16", options.target.name)});
  }
  report_unseen(calibration, report);
  // Only a change to the user's encodings is news.
  for (Remark& remark : best.repairs) {
    if (remark.kind == Kind::kRepair && options.encodings) report.push_back(std::move(remark));
  }
  for (Remark& remark : best.placement) report.push_back(std::move(remark));
  result.graph = std::move(best.graph);
  return result;
}

}  // namespace npuc::calibrate
