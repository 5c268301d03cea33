#include "api/pipeline/pipeline.h"

#include <algorithm>
#include <filesystem>

#include "api/pipeline/advice.h"
#include "api/pipeline/edges.h"
#include "api/pipeline/pass_checker.h"
#include "canonicalize/canonicalize.h"
#include "core/ir/printer.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "delegate/delegate.h"
#include "delegate/rewrites.h"
#include "quant/quant.h"

namespace npuc {
namespace {

std::vector<std::string> pass_names(bool optional) {
  const Target& target = find_target(kDefaultTarget);
  std::vector<std::string> names;
  for (const std::vector<Pass>& stage :
       {canonical_passes({target}), encoding_passes(target), lowering_passes(target)}) {
    for (const Pass& pass : stage) {
      if ((pass.role == Pass::Role::kOptional) == optional) names.emplace_back(pass.name);
    }
  }
  return names;
}

void check_disabled(const std::vector<std::string>& disabled) {
  for (const std::string& name : disabled) {
    const std::vector<std::string> optional = pass_names(true);
    if (std::find(optional.begin(), optional.end(), name) != optional.end()) continue;
    const std::vector<std::string> required = pass_names(false);
    if (std::find(required.begin(), required.end(), name) != required.end()) {
      fail_usage("the pass {} cannot be disabled: later stages need it", quote(name));
    }
    fail_usage("there is no pass {}{} (these can be disabled: {})", quote(name), did_you_mean(name, optional),
               join(optional));
  }
}

class IrDumper {
 public:
  explicit IrDumper(const PipelineOptions& options) : folder_(options.dump_folder), files_read_(options.files_read) {}

  void dump(std::string_view stage, const Graph& graph) {
    if (folder_.empty()) return;
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) fail("cannot make the folder {}: {}", quote(folder_), error.message());
    OutputFiles files(files_read_);  // Each at once, since a dump is wanted most when a later pass fails.
    files.open(fmt::format("{}/{:03}-{}.txt", folder_, count_++, stage)).write(to_string(graph));
    files.commit();
  }

 private:
  std::string folder_;
  std::vector<std::string> files_read_;
  int count_ = 0;
};

// What the caller feeds changes, so to --verify it is like a repair.
template <class Change>
Pass edge_pass(std::string_view name, Change change) {
  return {name, [change](Graph& graph, Report& /*unused*/) { return change(graph); }, Pass::Role::kRepair};
}

// The delegate does this once the layout is known. The emitted ONNX keeps the model's layout, and is judged in that.
void join_pads_for_export(Graph& graph, const PipelineOptions& options) {
  const auto join_pad = [&](const Graph& current, const Node& node) {
    return delegate::pad_by_joining(current, node, options.target);
  };
  Report ignored;
  PassRunner(ignored, options.disabled_passes).run(rewrite_pass("pad-by-joining", join_pad), graph);
}

// Qualcomm's compiler refuses or miscomputes LPBQ's two levels of scales, and with fp16 it takes their products.
void flatten_block_scales(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const Tensor* weight = node.inputs.size() > 1 ? graph.constant(node.input(1)) : nullptr;
    if (weight == nullptr || !weight->type.encoding || !weight->type.encoding->expansion) continue;
    Tensor flat = *weight;
    flat.type.encoding->expansion.reset();
    graph.set_input({id, 1}, graph.add_constant(std::move(flat), graph.value_name(node.input(1))));
  }
}

}  // namespace

std::vector<std::string> optional_passes() { return pass_names(true); }

CompiledGraph compile_graph(Graph graph, const PipelineOptions& options, Report& report) {
  check_disabled(options.disabled_passes);
  graph.compact();
  IrDumper dumper(options);
  dumper.dump("import", graph);
  std::optional<PassChecker> checker;
  if (options.verify) checker.emplace(graph, MemoryLimit(options.max_memory));
  PassRunner runner(report, options.disabled_passes, [&](const Pass& pass, const Graph& changed) {
    dumper.dump(pass.name, changed);
    if (checker) checker->check(pass, changed);
  });

  runner.run(edge_pass("channels-last-io",
                       [&](Graph& current) { return make_edges_channels_last(current, options.channels_last); }),
             graph);
  if (options.int32_io) runner.run(edge_pass("int32-io", make_edges_int32), graph);
  canonicalize(graph, {options.target, options.keep_io_copies}, runner);
  legalize_encodings(graph, runner, options.target);
  if (options.quantize_io && !runner.run(edge_pass("quantize-io", make_edges_quantized), graph)) {
    report.push_back({Remark::Kind::kWarning,
                      "quantize-io",
                      {},
                      "--quantize-io changed nothing: no float input or output has one encoding beside it"});
  }

  LoweredGraph lowered = lower(graph, options.target, runner, report);
  advise(lowered, report);
  join_pads_for_export(graph, options);
  if (options.target.has_fp16) flatten_block_scales(graph);
  return {std::move(graph), std::move(lowered)};
}

}  // namespace npuc
