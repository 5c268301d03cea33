#include "api/pipeline/pipeline.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "api/pipeline/advice.h"
#include "api/pipeline/pass_checker.h"
#include "core/ir/naming.h"
#include "core/ir/printer.h"
#include "core/support/output_files.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "delegate/delegate.h"

namespace npuc {
namespace {

void check_disabled(const std::string& name) {
  const std::vector<Pass> passes = all_passes();
  const auto found = std::ranges::find(passes, name, &Pass::name);
  if (found == passes.end()) {
    const std::vector<std::string> optional = optional_passes();
    fail_usage("there is no pass {}{} ({} takes these: {})", quote(name), did_you_mean(name, optional),
               spelled::option("disabled_passes"), join(optional));
  }
  if (!found->is_optional()) fail_usage("the pass {} cannot be disabled: later stages need it", quote(name));
}

void make_legal(Passes& passes, Graph& graph) {
  passes.canonicalize(graph);
  passes.legalize_encodings(graph);
  passes.work_around(graph);
}

void lay_out(Passes& passes, Graph& graph) { passes.lay_out(graph); }

LoweredGraph partitioned(Graph graph, Report& report) {
  name_values(graph);
  std::vector<Partition> partitions = partition(graph);
  LoweredGraph lowered{std::move(graph), std::move(partitions)};
  advise(lowered, report);
  return lowered;
}

}  // namespace

std::vector<std::string> optional_passes() {
  std::vector<std::string> names;
  for (const Pass& pass : all_passes()) {
    if (pass.is_optional()) names.emplace_back(pass.name);
  }
  return names;
}

Pipeline::Pipeline(PipelineOptions options) : options_(std::move(options)) {
  for (const std::string& name : options_.disabled_passes) check_disabled(name);
}

Entry Pipeline::compile(Graph graph, Report& report) {
  Entry entry = compile_plainly(std::move(graph), report);
  entry.shipped = speed_up(std::move(entry.shipped), report);
  return entry;
}

Entry Pipeline::compile_plainly(Graph graph, Report& report) {
  graph.compact();
  dump("import", graph);
  run_watched(graph, for_compiler(), report, [](Passes& passes, Graph& current) {
    passes.adapt_edges(current);
    make_legal(passes, current);
    passes.place(current);
  });
  Entry entry = adopt(std::move(graph), report);
  name_values(entry.shipped);
  return entry;
}

Graph Pipeline::speed_up(Graph plain, Report& report) {
  run_watched(plain, for_compiler(), report, [](Passes& passes, Graph& current) { passes.speed_up(current); });
  name_values(plain);
  return plain;
}

Entry Pipeline::adopt(Graph shipped, Report& report) {
  Graph host = shipped;
  run_watched(host, for_compiler(), report, lay_out);
  return {partitioned(std::move(host), report), std::move(shipped)};
}

Graph Pipeline::legalize_again(Graph shipped, Report& report) const {
  run_unwatched(shipped, for_quantizer(), report, [](Passes& passes, Graph& current) {
    passes.legalize_encodings(current);
    passes.work_around(current);
    passes.place(current);
  });
  name_values(shipped);
  return shipped;
}

void Pipeline::prepare(Graph& graph, const calibrate::Preparation& preparation, Report& report) {
  dump("import", graph);
  run_watched(graph, for_quantizer(), report, [&](Passes& passes, Graph& current) {
    passes.canonicalize(current);
    passes.prepare_for_calibration(current, preparation);
  });
}

Graph Pipeline::finish(Graph encoded, Report& report) {
  encoded.compact();
  dump("encode", encoded);
  run_watched(encoded, for_quantizer(), report, make_legal);
  name_values(encoded);
  return encoded;
}

Graph Pipeline::finish_trial(Graph encoded, Report& report) const {
  run_unwatched(encoded, for_quantizer(), report, make_legal);
  name_values(encoded);
  return encoded;
}

LoweredGraph Pipeline::lower_trial(Graph finished, Report& report) const {
  Report all;
  run_unwatched(finished, for_quantizer(), all, [](Passes& passes, Graph& current) {
    passes.place(current);
    passes.lay_out(current);
  });
  std::ranges::copy_if(all, std::back_inserter(report),
                       [](const Remark& remark) { return remark.kind == Remark::Kind::kFallback; });
  return partitioned(std::move(finished), report);
}

PassOptions Pipeline::for_compiler() const {
  return {.target = options_.target,
          .channels_last = options_.channels_last,
          .int32_io = options_.int32_io,
          .quantize_io = options_.quantize_io,
          .keep_io_copies = options_.keep_io_copies,
          .speed = options_.speed};
}

// Only compile() may change the inputs and outputs.
PassOptions Pipeline::for_quantizer() const {
  return {.target = options_.target, .keep_io_copies = options_.keep_io_copies, .encodes_biases = true};
}

void Pipeline::run_watched(Graph& graph, const PassOptions& options, Report& report, const Stretch& stretch) {
  graph.compact();
  std::optional<PassChecker> checker;
  if (options_.verify) checker.emplace(graph, MemoryLimit(options_.max_memory));
  PassRunner runner(report, options_.disabled_passes, [&](const Pass& pass, const Graph& changed) {
    dump(pass.name, changed);
    if (checker) checker->check(pass, changed);
  });
  Passes passes(options, runner);
  stretch(passes, graph);
}

void Pipeline::run_unwatched(Graph& graph, const PassOptions& options, Report& report, const Stretch& stretch) const {
  graph.compact();
  PassRunner runner(report, options_.disabled_passes);
  Passes passes(options, runner);
  stretch(passes, graph);
}

void Pipeline::dump(std::string_view stage, const Graph& graph) {
  const std::string& folder = options_.dump_folder;
  if (folder.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder {}: {}", quote(folder), error.message());
  OutputFiles files(options_.files_read);  // Each at once, since a dump is wanted most when a later pass fails.
  files.open(fmt::format("{}/{:03}-{}.txt", folder, dumps_++, stage)).write(to_string(graph));
  files.commit();
}

}  // namespace npuc
