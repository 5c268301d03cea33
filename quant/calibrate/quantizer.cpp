#include "quant/calibrate/quantizer.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/calibrate/encode.h"
#include "quant/calibrate/entries.h"
#include "quant/calibrate/fragile.h"
#include "quant/calibrate/preparation.h"

namespace npuc::calibrate {
namespace {

using Kind = Remark::Kind;
using Names = std::set<std::string>;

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

// Prepares each graph for calibration. Returns the layer choices that the given encodings imply, then the user's.
std::vector<LayerChoice> prepare(std::vector<Graph>& graphs, const Samples& samples, const QuantizerOptions& options,
                                 Stages& stages, Report& report) {
  check_choices(graphs, options.layers);
  std::vector<LayerChoice> choices = options.layers;
  for (size_t entry = 0; entry < graphs.size(); ++entry) {
    Graph& graph = graphs[entry];
    graph.compact();
    require_float(graph);
    if (options.encodings) {
      const std::vector<LayerChoice> in_float = apply_encodings(graph, *options.encodings, options.is_cut, report);
      choices.insert(choices.begin(), in_float.begin(), in_float.end());
    }
    const Samples own = samples.of_entry(entry);
    stages.prepare(graph, {&options, &choices, samples.count() > 0 ? &own : nullptr, graphs.size() == 1}, report);
    graph.compact();
  }
  return choices;
}

// Chooses fp16 for elementwise ops with an infinite constant, as in a comparison. No integer encoding holds infinity.
Choices layers_with_infinite_constants(const Calibration& calibration) {
  const Graph& graph = calibration.graph();
  const auto is_infinite = [&](ValueId value) {
    const Tensor* constant = graph.constant(value);
    return constant != nullptr && constant->type.dtype == DataType::kFloat32 &&
           std::ranges::any_of(constant->values<float>(), [](float element) { return std::isinf(element); });
  };
  Choices choices;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is_elementwise() && std::ranges::any_of(node.inputs, is_infinite))
      choices.emplace(*calibration.layers().layer_of(id), kFp16);
  }
  return choices;
}

// Chooses fp16 for layers that fall back to the CPU only when quantized. HTP has a few ops only in fp16.
Choices layers_for_fp16(const Calibration& calibration, const Names& on_the_cpu, size_t entries, const Stages& stages) {
  Names in_float_too;
  for (size_t entry = 0; entry < entries && !on_the_cpu.empty(); ++entry) {
    Report ignored;
    const Graph finished = stages.finish_trial(entry_of(calibration.graph(), entry, entries), ignored);
    add_layers_on_the_cpu(stages.lower_trial(finished, ignored), in_float_too);
  }
  Choices choices;
  for (LayerId layer = 0; layer < calibration.layers().size(); ++layer) {
    const std::string& name = calibration.layers()[layer].source;
    if (on_the_cpu.contains(name) && !in_float_too.contains(name)) choices.emplace(layer, kFp16);
  }
  return choices;
}

// The layers of finished graphs that compute in float on the NPU.
void add_layers_in_fp16(const LoweredGraph& lowered, Names& names) {
  const Graph& graph = lowered.graph;
  const auto is_float = [&](ValueId value) { return graph.type(value).dtype == DataType::kFloat32; };
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is<ops::Convert>() || !node.cpu_reason.empty()) continue;
    if (is_float(node.output()) || std::ranges::any_of(node.inputs, is_float))
      names.insert(node.sources.begin(), node.sources.end());
  }
}

// Q/DQ on both sides of a lone op reads as a quantized op, so a choice of fp16 may come to nothing.
void report_fp16(const Calibration& calibration, const Choices& chosen, const Choices& forced, const Names& in_fp16,
                 Report& report) {
  const Graph& graph = calibration.graph();
  for (LayerId id = 0; id < calibration.layers().size(); ++id) {
    const Layer& layer = calibration.layers()[id];
    const Node& first = graph.node(layer.nodes[0]);
    const bool is_asked_for = chosen.contains(id) && chosen.at(id).rung() == Rung::kFloat16 &&
                              calibration.groups().index_for(first.output()) && !first.op.selects_values();
    if (forced.contains(id) && in_fp16.contains(layer.source)) {
      report.push_back(
          {Kind::kWarning,
           "stays-fp16",
           {layer.name},
           fmt::format("{} cannot run this quantized, so it stays fp16", calibration.options().target.name)});
    } else if (is_asked_for && !in_fp16.contains(layer.source)) {
      report.push_back({Kind::kWarning,
                        "lone-fp16",
                        {layer.name},
                        "fp16 has no effect on a lone op between quantized ones; give it to a neighbour too"});
    }
  }
}

void report_cpu(const Calibration& calibration, const Plan& plan, Report& report) {
  Sources names;
  for (const auto& [layer, scheme] : plan.layers) {
    if (scheme.on_cpu) names.push_back(calibration.layers()[layer].name);
  }
  if (names.empty()) return;
  const std::string layers = count_of(std::ssize(names), "layer");
  report.push_back({Kind::kFallback, "precision", std::move(names), "float32 on the CPU was chosen for " + layers});
}

void report_unseen(const Calibration& calibration, Report& report) {
  const std::vector<std::string> names = calibration.unseen_tensors();
  if (names.empty()) return;
  if (calibration.sample_count() == 0) {
    fail("the encodings leave out {}; add them, or give {}:\n  {}", count_of(std::ssize(names), "tensor"),
         spelled::option("calibration"), quote_list(names, names.size()));
  }
  report.push_back({Kind::kWarning,
                    "all-zero",
                    {},
                    fmt::format("zero in every sample, and so given the range -1 to 1: {}", quote_list(names))});
}

// Gives the layers that are in fp16.
Names finish(Calibration& calibration, const Plan& plan, size_t entries, Stages& stages, Quantized& result,
             Report& report) {
  Names in_fp16;
  for (Graph& entry : entries_to_finish(encode(calibration, plan), entries, calibration.options())) {
    Report repairs;
    result.graphs.push_back(stages.finish(std::move(entry), repairs));
    // Repairs are reported only when the user gave the encodings.
    for (Remark& remark : repairs) {
      if (remark.kind == Kind::kRepair && calibration.options().has_given_encodings)
        report.push_back(std::move(remark));
    }
    add_layers_in_fp16(stages.lower_trial(result.graphs.back(), report), in_fp16);
  }
  return in_fp16;
}

}  // namespace

Quantized quantize_graphs(std::vector<Graph> graphs, const Samples& samples, const QuantizerOptions& options,
                          Stages& stages, Report& report) {
  const size_t entries = graphs.size();
  const std::vector<LayerChoice> choices = prepare(graphs, samples, options, stages, report);
  Calibration calibration(join_entries(std::move(graphs)), samples, options);
  const Choices chosen = resolve(choices, calibration.layers());

  Plan plan{options.scheme, chosen};
  if (!options.encodings) {
    plan.layers.merge(layers_with_infinite_constants(calibration));
    const Choices widened = widen_fragile_layers(calibration, plan, report);
    plan.layers.insert(widened.begin(), widened.end());
    // With a goal, the search chooses the width of a MatMul after a Softmax.
    if (!options.goal) plan.layers.merge(narrow_products_after_softmax(calibration, plan, widened));
  }
  Trials trials(calibration, samples, stages, options.on_trial ? options.on_trial : [] {});
  Trials::Outcome first = trials.run(plan);
  Choices forced = options.encodings ? Choices() : layers_for_fp16(calibration, first.on_the_cpu, entries, stages);
  std::erase_if(forced, [&](const auto& choice) { return chosen.contains(choice.first); });
  if (!forced.empty()) {
    plan = plan.with(forced);
    first = trials.run(plan);
  }

  Quantized result{.samples = calibration.sample_count(), .score = first.score};
  if (options.goal && first.score) {
    Widening widening = widen_to(*options.goal, plan, *first.score, chosen, trials);
    plan = plan.with(widening.choices);
    result.score = std::move(widening.score);
    for (const auto& [layer, scheme] : widening.choices)
      result.widened.push_back(choice_for(calibration.layers()[layer].name, scheme));
  }

  report_unseen(calibration, report);
  report_cpu(calibration, plan, report);
  const Names in_fp16 = finish(calibration, plan, entries, stages, result, report);
  report_fp16(calibration, resolve(options.layers, calibration.layers()), forced, in_fp16, report);
  return result;
}

}  // namespace npuc::calibrate
