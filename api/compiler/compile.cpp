#include "npuc/compile.h"

#include <deque>

#include "api/compiler/compile_report.h"
#include "api/compiler/internal.h"
#include "api/compiler/outcome.h"
#include "api/pipeline/pipeline.h"
#include "api/runtime/internal.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "serializer/context/serializer.h"
#include "serializer/onnx/export.h"

namespace npuc {

struct Compilation::State {
  SourceModel source;
  std::vector<ImportOptions> variants;
  Graph legal;  // Of the last variant.
  CompiledModel model;
  std::vector<Decision> decisions;
};

namespace {

// "seq=64", from the dimensions that have several values.
std::string variant_name(const ModelOptions& options, const ImportOptions& variant) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : variant.dims) {
    if (options.dims.at(name).size() > 1) parts.push_back(fmt::format("{}={}", name, value));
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
  fail("--strict allows no op on the CPU:\n{}{}", join(lines, "\n"), rest);
}

void write_rest(const SourceAccess::State& source, const ImportOptions& options, OutputFiles& files,
                const std::string& path) {
  if (!source.whole) return source.onnx.write_rest(options, files, path);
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
  std::vector<ImportOptions> variants = import_variants(options);
  Context context{std::string(pipeline.target.name), {}};
  Report report;
  Graph legal;
  for (const ImportOptions& variant : variants) {
    Report remarks;
    Graph graph = onnx_of(source).import(variant, remarks);
    if (variants.size() > 1) {
      graph.name = variant_name(options, variant);
      if (!options.dump_ir.empty())
        pipeline.dump_folder = fmt::format("{}/graph{}", options.dump_ir, context.graphs.size());
    }
    CompiledGraph compiled = compile_graph(std::move(graph), pipeline, remarks);
    legal = std::move(compiled.legal);
    context.graphs.push_back(std::move(compiled.lowered));
    report.insert(report.end(), remarks.begin(), remarks.end());
  }
  std::vector<Decision> decisions = to_decisions(report);
  if (options.strict) require_no_fallback(decisions);
  return Compilation(std::make_shared<Compilation::State>(
      Compilation::State{source, std::move(variants), std::move(legal),
                         make_compiled_model(std::move(context), pipeline.files_read), std::move(decisions)}));
}

std::vector<TargetInfo> targets() {
  std::vector<TargetInfo> result;
  for (const Target& target : all_targets()) result.push_back({std::string(target.name), target.arch, target.has_fp16});
  return result;
}

const CompiledModel& Compilation::model() const { return state_->model; }

const std::vector<Decision>& Compilation::decisions() const { return state_->decisions; }

std::string Compilation::to_text(bool verbose) const {
  return compile_report_text(context_of(model()), decisions(), verbose);
}

std::string Compilation::to_json() const { return compile_report_json(context_of(model()), decisions()); }

void Compilation::save(const OutputPaths& paths) const {
  const SourceAccess::State& source = SourceAccess::state(state_->source);
  if (state_->variants.size() > 1 && !(paths.onnx.empty() && paths.rest.empty())) {
    fail_usage("an ONNX file holds one graph, so --emit-onnx and --emit-rest need one value for each --dim");
  }
  OutputFiles files(source.files);
  if (!paths.context.empty()) write_context(context_of(model()), files.open(paths.context));
  if (!paths.rest.empty()) write_rest(source, state_->variants[0], files, paths.rest);
  if (!paths.onnx.empty()) export_for_device(state_->legal, files, paths.onnx);
  files.commit();
}

}  // namespace npuc
