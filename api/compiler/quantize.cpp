#include "npuc/quantize.h"

#include <cmath>
#include <deque>
#include <utility>

#include "api/compiler/check_samples.h"
#include "api/compiler/internal.h"
#include "api/compiler/outcome.h"
#include "api/compiler/quantize_report.h"
#include "api/data/samples.h"
#include "api/pipeline/pipeline.h"
#include "core/ir/ops/weighted.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "quant/calibrate/quantizer.h"
#include "runtime/interpreter/workers.h"
#include "serializer/onnx/export.h"

namespace npuc {

struct Quantization::State {
  Graph graph;
  ImportOptions variant;
  QuantizeSummary summary;
  std::vector<Decision> decisions;
  std::vector<std::string> files_read;
  std::optional<SourceAccess::State::Whole> whole;
  std::vector<Sample> samples;
};

namespace {

calibrate::RangeOptions range_options(const QuantizeOptions& options) {
  using enum calibrate::RangeOptions::Method;
  if (!(options.percentile > 50 && options.percentile <= 100))
    fail_usage("--percentile takes more than 50 and up to 100, not {}", options.percentile);
  if (options.ranges == "mse") return {kLeastError};
  if (options.ranges == "minmax") return {kMinMax};
  if (options.ranges == "percentile") return {kPercentile, options.percentile};
  fail_usage("--ranges takes mse, minmax or percentile, not {}", quote(options.ranges));
}

calibrate::QuantizerOptions quantizer_options(const SourceModel& source, const QuantizeOptions& options,
                                              bool has_data) {
  if (options.rounding != "gptq" && options.rounding != "nearest")
    fail_usage("--rounding takes gptq or nearest, not {}", quote(options.rounding));
  if (options.block_size < 8 || options.block_size % 8 != 0)
    fail_usage("--block-size takes a multiple of 8, not {}", options.block_size);
  if (options.threads < 0) fail_usage("--threads takes a whole number from 0 up, not {}", options.threads);
  if (options.target_sqnr && !std::isfinite(*options.target_sqnr))
    fail_usage("--target-sqnr takes a number of dB, not {}", *options.target_sqnr);
  if (!has_data && options.encodings.empty()) fail_usage("quantizing needs --calibration, or --encodings");
  if (!has_data && options.target_sqnr) fail_usage("--target-sqnr needs --calibration");
  if (!options.encodings.empty() && options.target_sqnr)
    fail_usage("--target-sqnr would change what --encodings fixes; give one of them");

  const Target& target = find_target(options.target);
  calibrate::QuantizerOptions result{
      {target, range_options(options), options.rounding == "gptq", options.bias_correction, options.block_size},
      {calibrate::find_scheme(options.scheme, target)},
      options.target_sqnr};
  if (result.plan.scheme.is_float())
    fail_usage("fp16 is a scheme for --layer; for a whole model in fp16, compile the float model");
  for (const LayerScheme& layer : options.layers)
    result.plan.layers.push_back({layer.glob, calibrate::find_scheme(layer.scheme, target)});
  if (!options.encodings.empty())
    result.encodings = calibrate::read_encodings(options.encodings, onnx_of(source).tensor_names());
  result.is_cut = !options.cut_from.empty() || !options.cut_to.empty();
  return result;
}

// The first pass also notes the files and what the reader warns of.
calibrate::Samples samples_of(const Data& data, const Graph& graph, const QuantizeOptions& options, Report& report,
                              std::vector<std::string>& files) {
  const std::vector<Interface> interfaces = {Interface::of(graph, to_pairs(options.state), state_of(graph))};
  calibrate::Samples samples{.state = interfaces[0].state,
                             .threads = options.threads > 0 ? options.threads : interpreter::available_threads(),
                             .max_memory = options.max_memory};
  samples.read = [&, interfaces, is_first = true](const std::function<void(Sample)>& take) mutable {
    SampleReader reader = open_samples(data, interfaces);
    while (std::optional<Sample> sample = reader.next()) {
      take(std::move(*sample));
      if (options.progress) options.progress(reader.samples_read(), reader.sample_count());
    }
    if (!std::exchange(is_first, false)) return;
    remember_paths(reader.files(), files);
    for (std::string& warning : reader.warnings())
      report.push_back({Remark::Kind::kWarning, "data", {}, std::move(warning)});
  };
  return samples;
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
                       : "fp16";
    result[scheme] += ops::multiply_adds(node.op, graph.signature(node));
  }
  return result;
}

}  // namespace

Quantization quantize(const SourceModel& source, const std::optional<Data>& calibration,
                      const QuantizeOptions& options) {
  calibrate::QuantizerOptions settings = quantizer_options(source, options, calibration.has_value());
  const std::vector<ImportOptions> variants = import_variants(options);
  if (variants.size() > 1) fail_usage("a quantized model has one shape, so each --dim takes one value");
  Report report;
  Graph graph = import_graph(source, variants[0], report);
  if (settings.encodings && !calibration)
    settings.encodings = calibrate::with_derived_encodings(graph, *settings.encodings, report);
  std::vector<std::string> files = SourceAccess::state(source).files;
  if (!options.encodings.empty()) remember_paths({options.encodings}, files);
  const calibrate::Samples samples =
      calibration ? samples_of(*calibration, graph, options, report, files) : calibrate::Samples();
  set_state(graph, merged_state(to_pairs(options.state), state_of(graph)));
  Pipeline pipeline({.target = settings.target,
                     .disabled_passes = options.disabled_passes,
                     .verify = options.verify,
                     .dump_folder = options.dump_ir,
                     .files_read = files,
                     .max_memory = options.max_memory});
  calibrate::Quantized quantized =
      calibrate::quantize_graph(std::move(graph), calibration ? &samples : nullptr, settings, pipeline, report);

  QuantizeSummary summary{std::string(settings.target.name), options.scheme, quantized.samples,
                          multiply_adds_by_scheme(quantized.graph), options.target_sqnr};
  if (quantized.widening) {
    summary.sqnr_db = quantized.widening->sqnr_db;
    for (const calibrate::LayerChoice& layer : quantized.widening->layers)
      summary.widened.push_back({layer.glob, std::string(layer.scheme.name)});
  }
  Quantization::State state{std::move(quantized.graph), variants[0], std::move(summary), to_decisions(report),
                            std::move(files)};
  if (calibration) {
    SampleReader reader = open_samples(*calibration, {Interface::of(state.graph, state_of(state.graph))});
    state.samples = keep_samples(reader);
  }
  if (settings.is_cut) state.whole = {onnx_of(source), variants[0]};
  return Quantization(std::make_shared<Quantization::State>(std::move(state)));
}

SourceModel Quantization::model() const {
  return SourceAccess::make(
      {std::nullopt, {{state_->graph, state_->variant, state_->samples}}, state_->files_read, state_->whole});
}

const std::vector<Decision>& Quantization::decisions() const { return state_->decisions; }

std::optional<double> Quantization::sqnr_db() const { return state_->summary.sqnr_db; }

bool Quantization::meets_target() const { return state_->summary.meets_target(); }

const std::vector<LayerScheme>& Quantization::widened() const { return state_->summary.widened; }

std::string Quantization::to_text(bool verbose) const {
  return quantize_report_text(state_->summary, decisions(), verbose);
}

std::string Quantization::to_json() const { return quantize_report_json(state_->summary, decisions()); }

void Quantization::save(const QuantizedPaths& paths) const {
  OutputFiles files(state_->files_read);
  if (!paths.encodings.empty()) {
    const calibrate::Dequantized split = calibrate::split_off_encodings(state_->graph, paths.encodings_version);
    files.open(paths.encodings).write(split.json);
    export_onnx(split.graph, files, paths.encodings + ".onnx");
  }
  if (!paths.onnx.empty()) export_onnx(state_->graph, files, paths.onnx);
  files.commit();
}

}  // namespace npuc
