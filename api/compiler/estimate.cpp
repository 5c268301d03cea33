#include "npuc/estimate.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "api/compiler/compilation.h"
#include "api/runtime/internal.h"
#include "core/ir/printer.h"
#include "core/support/text.h"
#include "serializer/device/estimator.h"

namespace npuc {
namespace {

using State = CompilationAccess::State;

NpuCost cost_of(const CycleEstimate& found) { return {found.cycles, found.spilled_bytes, found.uncosted_ops}; }

bool changes_model(const ImportOptions& options) {
  return !options.input_shapes.empty() || !options.dims.empty() || !options.from.empty() || !options.to.empty() ||
         !options.input_values.empty();
}

void estimate_source(const State& state, Estimator& estimator, Estimate& result) {
  const std::optional<OnnxModel>& onnx = SourceAccess::state(state.source).onnx;
  if (!SourceAccess::state(state.source).is_kept) {
    result.why_no_before = "a compilation that was pickled does not hold it";
    return;
  }
  if (!onnx || changes_model(state.variants[0])) {
    result.why_no_before = onnx ? "its shapes, values or cuts were given to npuc" : "npuc quantized it";
    return;
  }
  const std::vector<std::string>& files = SourceAccess::state(state.source).files;
  const std::string path = files.empty() ? estimator.scratch_folder() + "/source.onnx" : files[0];
  if (files.empty()) {
    OutputFiles scratch({});
    onnx->write(scratch, path);
    scratch.commit();
  }
  try {
    result.before = cost_of(estimator.of_file(path, state.plain[0], state.finalization_mode));
  } catch (const WorkerFailure& failure) {
    result.why_no_before = fmt::format("Qualcomm's compiler {}", failure.what());
  }
}

std::string row(std::string_view title, const std::optional<NpuCost>& cost, const NpuCost& after) {
  if (!cost) return fmt::format("{:<28}{:>12}\n", title, "none");
  return fmt::format("{:<28}{:>12}{:>12}{:>14}{:>9.2f}\n", title, cost->cycles, format_bytes(cost->spilled_bytes),
                     cost->uncosted_ops,
                     static_cast<double>(cost->cycles) / static_cast<double>(std::max<int64_t>(after.cycles, 1)));
}

}  // namespace

Estimate estimate(const Compilation& compilation) {
  const State& state = CompilationAccess::state(compilation);
  Estimator estimator(state.pipeline.target, state.pipeline.max_memory);
  Estimate result{.target = state.model.target(),
                  .soc = std::string(estimator.soc().name),
                  .vtcm_mb = estimator.soc().vtcm_mb,
                  .finalization_mode = state.finalization_mode,
                  .graphs = std::ssize(state.plain)};
  std::vector<Graph> shipped;
  bool is_sped_up = false;
  for (const Entry& entry : program_of(state.model).entries) {
    is_sped_up = is_sped_up || to_string(entry.shipped) != to_string(state.plain[shipped.size()]);
    const Graph& graph = shipped.emplace_back(entry.shipped);
    for (const NodeId id : graph.sorted_nodes()) result.cpu_ops += graph.node(id).cpu_reason.empty() ? 0 : 1;
  }

  try {
    result.after = cost_of(estimator.of_graphs(shipped, state.finalization_mode));
  } catch (const WorkerFailure& failure) {
    fail("there is no estimate on {}: Qualcomm's compiler {}", result.soc, failure.what());
  }
  try {
    result.plain = is_sped_up ? cost_of(estimator.of_graphs(state.plain, state.finalization_mode)) : result.after;
  } catch (const WorkerFailure&) {
    result.plain.reset();
  }
  estimate_source(state, estimator, result);
  return result;
}

NpuCost estimate_graph(const Compilation& compilation, size_t graph) {
  const State& state = CompilationAccess::state(compilation);
  const std::vector<Entry>& entries = program_of(state.model).entries;
  if (graph >= entries.size()) fail_usage("there is no graph {}: the model has {}", graph, entries.size());
  Estimator estimator(state.pipeline.target, state.pipeline.max_memory);
  try {
    return cost_of(estimator.of_graphs({&entries[graph].shipped, 1}, state.finalization_mode));
  } catch (const WorkerFailure& failure) {
    fail("there is no estimate on {}: Qualcomm's compiler {}", estimator.soc().name, failure.what());
  }
}

void require_estimator() { const OnnxRuntime started(OnnxRuntime::Provider::kQualcomm); }

std::string estimate_notes(const Estimate& found) {
  std::string text;
  if (!found.before) text += fmt::format("The source model has no estimate: {}\n", found.why_no_before);
  if (found.graphs > 1) text += fmt::format("Each figure is the sum over {}\n", count_of(found.graphs, "graph"));
  if (found.cpu_ops > 0) text += fmt::format("npuc's figures leave out {} on the CPU\n", count_of(found.cpu_ops, "op"));
  text += fmt::format(
      "This is Qualcomm's estimate, not a device's time: for {} with {} MB on the chip, in finalization mode {}\n",
      found.soc, found.vtcm_mb, found.finalization_mode);
  if (found.soc != found.target)
    text += fmt::format("{} stands in for {}, which has no estimate of its own\n", found.soc, found.target);
  return text;
}

std::string Estimate::to_text() const {
  std::string text = fmt::format("{:<28}{:>12}{:>12}{:>14}{:>9}\n", "", "cycles", "spilled", "uncosted ops", "ratio");
  text += row("before: the source model", before, after);
  text += row("without the speed passes", plain, after);
  text += row("after: the graph that ships", after, after);
  return text + estimate_notes(*this);
}

std::string Estimate::to_json() const {
  using Json = nlohmann::ordered_json;
  const auto json_of = [](const std::optional<NpuCost>& cost) {
    if (!cost) return Json();
    return Json{{"cycles", cost->cycles}, {"spilled_bytes", cost->spilled_bytes}, {"uncosted_ops", cost->uncosted_ops}};
  };
  const Json report = {{"target", target},          {"soc", soc},
                       {"vtcm_mb", vtcm_mb},        {"finalization_mode", finalization_mode},
                       {"before", json_of(before)}, {"why_no_before", why_no_before},
                       {"plain", json_of(plain)},   {"after", json_of(after)},
                       {"graphs", graphs},          {"cpu_ops", cpu_ops}};
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace npuc
