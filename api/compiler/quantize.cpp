#include "npuc/quantize.h"

#include <cmath>
#include <utility>

#include "api/compiler/check_samples.h"
#include "api/compiler/internal.h"
#include "api/compiler/outcome.h"
#include "api/compiler/quantize_report.h"
#include "api/compiler/quantize_samples.h"
#include "api/compiler/quantize_shapes.h"
#include "api/data/samples.h"
#include "api/pipeline/pipeline.h"
#include "core/ir/ops/weighted.h"
#include "core/support/output_files.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/calibrate/quantizer.h"
#include "serializer/onnx/export.h"

namespace npuc {

struct Quantization::State {
  std::vector<SourceAccess::State::Held> graphs;
  QuantizeSummary summary;
  std::vector<Decision> decisions;
  std::vector<std::string> files_read;
  std::optional<SourceAccess::State::Whole> whole;
  std::vector<Sample> samples;
};

namespace {

constexpr std::string_view kAuto = "auto";
constexpr double kDefaultGoalDb = 30;
constexpr double kUselessDb = 15;

calibrate::RangeOptions range_options(const QuantizeOptions& options) {
  using enum calibrate::RangeOptions::Method;
  if (!(options.percentile > 50 && options.percentile <= 100))
    fail_usage("{} takes more than 50 and up to 100, not {}", spelled::option("percentile"), options.percentile);
  if (options.ranges == "mse") return {kLeastError};
  if (options.ranges == "minmax") return {kMinMax};
  if (options.ranges == "percentile") return {kPercentile, options.percentile};
  fail_usage("{} takes mse, minmax or percentile, not {}", spelled::option("ranges"), quote(options.ranges));
}

calibrate::QuantizerOptions quantizer_options(const SourceModel& source, const QuantizeOptions& options,
                                              bool has_data) {
  if (options.rounding != "gptq" && options.rounding != "nearest")
    fail_usage("{} takes gptq or nearest, not {}", spelled::option("rounding"), quote(options.rounding));
  if (options.block_size < 8 || options.block_size % 8 != 0)
    fail_usage("{} takes a multiple of 8, not {}", spelled::option("block_size"), options.block_size);
  if (options.threads < 0)
    fail_usage("{} takes a whole number from 0 up, not {}", spelled::option("threads"), options.threads);
  if (options.target_sqnr && !std::isfinite(*options.target_sqnr))
    fail_usage("{} takes a number of dB, not {}", spelled::option("target_sqnr"), *options.target_sqnr);
  if (!has_data && options.encodings.empty())
    fail_usage("quantizing needs {}, or {}", spelled::option("calibration"), spelled::option("encodings"));
  if (!has_data && options.target_sqnr)
    fail_usage("{} needs {}", spelled::option("target_sqnr"), spelled::option("calibration"));
  if (!options.encodings.empty() && options.target_sqnr)
    fail_usage("{} would change what {} fixes; give one of them", spelled::option("target_sqnr"),
               spelled::option("encodings"));

  const Target& target = find_target(options.target);
  const bool is_auto = options.scheme == kAuto;
  calibrate::QuantizerOptions result{{target, range_options(options), options.rounding == "gptq",
                                      options.bias_correction, options.block_size, !options.encodings.empty()},
                                     calibrate::find_scheme(is_auto ? "8a8w" : options.scheme, target)};
  if (result.scheme.is_float())
    fail_usage("{} is a scheme for {}; for a whole model in float, compile the float model", options.scheme,
               spelled::option("layers"));
  if (options.target_sqnr || (is_auto && options.encodings.empty()))
    result.goal = {options.target_sqnr.value_or(kDefaultGoalDb), options.target_sqnr.has_value()};
  if (options.trial_progress)
    result.on_trial = [&options, done = int64_t{0}]() mutable { options.trial_progress(++done, 0); };
  for (const LayerScheme& layer : options.layers)
    result.layers.push_back({layer.glob, calibrate::find_scheme(layer.scheme, target)});
  if (!options.encodings.empty())
    result.encodings = calibrate::read_encodings(options.encodings, onnx_of(source).tensor_names());
  result.is_cut = !options.cut_from.empty() || !options.cut_to.empty();
  return result;
}

// The advice never names an option that is already in use.
std::string advice_for(const calibrate::Score& score, const calibrate::QuantizerOptions& settings) {
  constexpr double kGapDb = 3;
  if (settings.encodings)
    return fmt::format("without {}, npuc chooses the ranges and the widths", spelled::option("encodings"));
  if (!settings.goal) return spelled::word("scheme", "auto") + " widens the layers that need it";
  if (score.held_out && score.overall.sqnr_db > score.held_out->sqnr_db + kGapDb)
    return "it does better on the samples that calibrated, so more of them may help";
  if (!settings.layers.empty())
    return fmt::format("the search could not widen the layers that {} names", spelled::option("layers"));
  return spelled::command("validate") + " shows where it is lost";
}

void warn_of_low_figure(const calibrate::Score& score, const calibrate::QuantizerOptions& settings, Report& report) {
  const calibrate::Figure& worst = score.worst();
  if (settings.goal ? settings.goal->is_required || worst.sqnr_db >= settings.goal->sqnr_db
                    : worst.sqnr_db >= kUselessDb)
    return;
  report.push_back(
      {Remark::Kind::kWarning,
       "low-sqnr",
       {},
       fmt::format("the output {} has only {:.1f} dB{}; {}", quote(worst.output), worst.sqnr_db,
                   settings.goal ? fmt::format(", and no mix that was tried reaches {}", kDefaultGoalDb) : "",
                   advice_for(score, settings))});
}

std::map<std::string, int64_t> multiply_adds_by_scheme(const Graph& graph) {
  std::map<std::string, int64_t> result;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (!ops::is_weighted(node.op)) continue;
    const std::optional<Encoding>& data = graph.encoding(node.input(0));
    const std::optional<Encoding>& weight = graph.encoding(node.input(1));
    const std::string scheme =
        data && weight ? fmt::format("{}a{}w{}", data->bits, weight->bits, weight->is_per_block() ? "-block" : "")
                       : (node.cpu_reason.empty() ? "fp16" : "cpu");
    result[scheme] += ops::multiply_adds(node.op, graph.signature(node));
  }
  return result;
}

QuantizeSummary summary_of(const calibrate::Quantized& quantized, const QuantizeOptions& options,
                           const Target& target) {
  QuantizeSummary summary{std::string(target.name), options.scheme, quantized.samples,
                          multiply_adds_by_scheme(quantized.graphs[0]), options.target_sqnr};
  if (const std::optional<calibrate::Score>& score = quantized.score) {
    const calibrate::Figure figure = score->held_out.value_or(score->overall);
    summary.sqnr_db = figure.sqnr_db;
    summary.scored_samples = figure.samples;
    summary.is_held_out = score->held_out.has_value();
    summary.deciding_db = score->worst().sqnr_db;
  }
  for (const calibrate::LayerChoice& layer : quantized.widened)
    summary.widened.push_back({layer.glob, std::string(layer.scheme.name)});
  return summary;
}

void keep_samples_for_the_check(const Data& data, std::vector<SourceAccess::State::Held>& graphs) {
  std::vector<Interface> interfaces;
  interfaces.reserve(graphs.size());
  for (const auto& held : graphs) interfaces.push_back(Interface::of(held.graph, state_of(held.graph)));
  SampleReader reader = open_samples(data, interfaces);
  reader.allow_several_shapes();
  for (Sample& sample : keep_samples(reader)) graphs[sample.graph].samples.push_back(std::move(sample));
}

}  // namespace

Quantization quantize(const SourceModel& source, const std::optional<Data>& calibration,
                      const QuantizeOptions& options) {
  calibrate::QuantizerOptions settings = quantizer_options(source, options, calibration.has_value());
  std::vector<ImportOptions> variants = import_variants(options);
  Report report;
  std::vector<Graph> graphs;
  for (ImportOptions& variant : variants) {
    if (calibration) take_shapes_from_data(onnx_of(source), *calibration, variant, report);
    graphs.push_back(import_graph(source, variant, report));
  }
  if (settings.encodings && !calibration)
    settings.encodings = calibrate::with_derived_encodings(graphs[0], *settings.encodings, report);
  std::vector<std::string> files = SourceAccess::state(source).files;
  if (!options.encodings.empty()) remember_paths({options.encodings}, files);
  calibrate::Samples samples = survey_samples(calibration, graphs, options, files, report);
  samples.holds_some_out = options.scheme == kAuto && !settings.encodings;
  Pipeline pipeline({.target = settings.target,
                     .disabled_passes = options.disabled_passes,
                     .verify = options.verify,
                     .dump_folder = options.dump_ir,
                     .files_read = files,
                     .max_memory = options.max_memory});
  calibrate::Quantized quantized = calibrate::quantize_graphs(std::move(graphs), samples, settings, pipeline, report);
  if (quantized.score) warn_of_low_figure(*quantized.score, settings, report);

  Quantization::State state{
      {}, summary_of(quantized, options, settings.target), to_decisions(report), std::move(files)};
  for (size_t i = 0; i < variants.size(); ++i) state.graphs.push_back({std::move(quantized.graphs[i]), variants[i]});
  if (calibration) keep_samples_for_the_check(*calibration, state.graphs);
  if (settings.is_cut) state.whole = {onnx_of(source), variants[0]};
  return Quantization(std::make_shared<Quantization::State>(std::move(state)));
}

SourceModel Quantization::model() const {
  return SourceAccess::make({std::nullopt, state_->graphs, state_->files_read, state_->whole});
}

const std::vector<Decision>& Quantization::decisions() const { return state_->decisions; }

std::optional<double> Quantization::sqnr_db() const { return state_->summary.sqnr_db; }

std::optional<double> Quantization::target_sqnr() const { return state_->summary.target_sqnr; }

bool Quantization::meets_target() const { return state_->summary.meets_target(); }

const std::vector<LayerScheme>& Quantization::widened() const { return state_->summary.widened; }

std::string Quantization::to_text(bool verbose) const {
  return quantize_report_text(state_->summary, decisions(), verbose);
}

std::string Quantization::to_json() const { return quantize_report_json(state_->summary, decisions()); }

void Quantization::save(const QuantizedPaths& paths) const {
  if (state_->graphs.size() > 1) fail_usage("an ONNX file holds one shape; compile this model to keep them all");
  const Graph& graph = state_->graphs[0].graph;
  OutputFiles files(state_->files_read);
  if (!paths.encodings.empty()) {
    const calibrate::Dequantized split = calibrate::split_off_encodings(graph, paths.encodings_version);
    files.open(paths.encodings).write(split.json);
    export_onnx(split.graph, files, paths.encodings + ".onnx");
  }
  if (!paths.onnx.empty()) export_onnx(graph, files, paths.onnx);
  files.commit();
}

}  // namespace npuc
