#include "npuc/compile.h"

#include <algorithm>
#include <deque>

#include "api/compiler/compilation.h"
#include "api/compiler/compile_report.h"
#include "api/compiler/internal.h"
#include "api/compiler/outcome.h"
#include "api/compiler/tune.h"
#include "api/data/samples.h"
#include "api/pipeline/pipeline.h"
#include "api/runtime/internal.h"
#include "core/support/output_files.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "serializer/context/serializer.h"
#include "serializer/onnx/export.h"

namespace npuc {

namespace {

// "seq=64", from the dimensions that have several values.
std::string variant_name(const std::vector<ImportOptions>& variants, const ImportOptions& variant) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : variant.dims) {
    const auto differs = [&, dim = name](const ImportOptions& other) {
      return other.dims.at(dim) != variant.dims.at(dim);
    };
    if (std::ranges::any_of(variants, differs)) parts.push_back(fmt::format("{}={}", name, value));
  }
  return join(parts, ",");
}

void require_no_fallback(const std::vector<Decision>& decisions) {
  constexpr size_t kMostShown = 20;
  std::vector<std::string> lines;
  for (const Decision& decision : decisions) {
    if (decision.kind == "fallback") lines.push_back(decision_line(decision));
  }
  if (lines.empty()) return;
  const std::string rest = lines.size() > kMostShown ? fmt::format("\n  and {} more", lines.size() - kMostShown) : "";
  lines.resize(std::min(lines.size(), kMostShown));
  fail("{} allows no op on the CPU:\n{}{}", spelled::on("strict"), join(lines, "\n"), rest);
}

void write_rest(const SourceModel& model, const ImportOptions& options, OutputFiles& files, const std::string& path) {
  const SourceAccess::State& source = SourceAccess::state(model);
  if (!source.is_kept)
    fail_usage("a compilation that was pickled does not hold the source model, which the rest is a part of");
  if (!source.whole) return onnx_of(model).write_rest(options, files, path);
  if (!options.from.empty() || !options.to.empty()) {
    fail_usage("the model was cut when it was quantized, and again now; to write the rest, cut it once");
  }
  source.whole->onnx.write_rest(source.whole->cut, files, path);
}

}  // namespace

Compilation compile(const SourceModel& source, const CompileOptions& options) {
  PipelineOptions pipeline{
      .target = find_target(options.target),
      .disabled_passes = options.disabled_passes,
      .channels_last = options.channels_last,
      .int32_io = options.int32_io,
      .quantize_io = options.quantize_io,
      .keep_io_copies = options.keep_io_copies,
      .verify = options.verify,
      .dump_folder = options.dump_ir,
      .files_read = SourceAccess::state(source).files,
      .max_memory = options.max_memory,
  };
  std::vector<ImportOptions> variants = import_variants(source, options);
  Program program{std::string(pipeline.target.name)};
  Report report;
  std::vector<Graph> plain;
  std::deque<Pipeline> pipelines;
  for (const ImportOptions& variant : variants) {
    Report remarks;
    Graph graph = import_graph(source, variant, remarks);
    program.state = merged_state(to_pairs(options.state), state_of(graph));
    set_state(graph, program.state);
    if (variants.size() > 1) {
      graph.name = variant_name(variants, variant);
      if (!options.dump_ir.empty())
        pipeline.dump_folder = fmt::format("{}/graph{}", options.dump_ir, program.entries.size());
    }
    const Entry& entry =
        program.entries.emplace_back(pipelines.emplace_back(pipeline).compile_plainly(std::move(graph), remarks));
    plain.push_back(entry.shipped);
    ports_of(entry.host.graph, program.state);  // Refuses a pair that does not fit.
    report.insert(report.end(), remarks.begin(), remarks.end());
  }
  if (options.strict) require_no_fallback(to_decisions(report));

  const Tuning tuning = options.tune ? tune(plain, pipeline, report) : Tuning{};
  tuning.apply(pipeline);
  for (size_t entry = 0; entry < plain.size(); ++entry) {
    tuning.apply(pipelines[entry].options());
    program.entries[entry].shipped = pipelines[entry].speed_up(plain[entry], report);
  }
  CompiledModel model = make_compiled_model(std::move(program), pipeline.files_read);
  return CompilationAccess::make({source, std::move(variants), std::move(pipeline), options.strict, std::move(model),
                                  to_decisions(report), std::move(plain), tuning.finalization_mode});
}

std::vector<TargetInfo> targets() {
  std::vector<TargetInfo> result;
  for (const Target& target : all_targets())
    result.push_back({std::string(target.name), target.arch, target.has_fp16, target.soc_model, target.vtcm_mb});
  return result;
}

const CompiledModel& Compilation::model() const { return state_->model; }

const std::vector<Decision>& Compilation::decisions() const { return state_->decisions; }

std::string Compilation::to_text(bool verbose) const {
  return compile_report_text(program_of(model()), decisions(), verbose);
}

std::string Compilation::to_json() const { return compile_report_json(program_of(model()), decisions()); }

void require_one_graph_for_onnx(const CompilationAccess::State& state, const OutputPaths& paths) {
  if (state.variants.size() > 1 && !(paths.onnx.empty() && paths.rest.empty())) {
    fail_usage("an ONNX file holds one graph, so {} and {} need one value for each {}", spelled::option("onnx"),
               spelled::option("rest"), spelled::option("dims"));
  }
}

void write_outputs(const Compilation& compilation, const OutputPaths& paths, OutputFiles& files) {
  const CompilationAccess::State& state = CompilationAccess::state(compilation);
  const Program& program = program_of(state.model);
  require_one_graph_for_onnx(state, paths);
  if (!paths.context.empty()) write_context(program, files.open(paths.context));
  if (!paths.rest.empty()) write_rest(state.source, state.variants[0], files, paths.rest);
  if (!paths.onnx.empty()) export_onnx(program.entries[0].shipped, files, paths.onnx);
}

void Compilation::save(const OutputPaths& paths) const {
  OutputFiles files(state_->pipeline.files_read);
  write_outputs(*this, paths, files);
  files.commit();
}

}  // namespace npuc
