#include "npuc/source_model.h"

#include <algorithm>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "api/compiler/internal.h"
#include "core/ir/cpu_layers.h"
#include "core/support/memory_limit.h"
#include "core/support/output_files.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "runtime/executors/worker_process.h"
#include "serializer/onnx/export.h"

namespace npuc {
namespace {

using Held = SourceAccess::State::Held;

OnnxModel as_onnx(const Graph& graph) {
  const std::string bytes = export_onnx(graph);
  return OnnxModel::parse(Buffer::copy_of(std::as_bytes(std::span(bytes))));
}

OnnxModel exported_by_pytorch(const std::string& path) {
  constexpr double kMostSeconds = 24 * 3600;
  const std::string absolute = std::filesystem::absolute(path);
  const nlohmann::json request = {{"do", "export"}, {"path_bytes", absolute.size()}, {"seconds", kMostSeconds}};
  const std::string sent = request.dump() + "\n" + absolute;
  try {
    WorkerProcess worker(MemoryLimit(0).bytes(), {});
    worker.allow(kMostSeconds);
    worker.send(std::as_bytes(std::span(sent)));
    const nlohmann::json reply = nlohmann::json::parse(worker.receive_line());
    require(!reply.contains("missing"), "{} is PyTorch's, and needs the command of `pip install 'npuc[torch]'`",
            quote(path));
    for (const char* failure : {"refusal", "no_room"})
      require(!reply.contains(failure), "{}", reply.value(failure, ""));
    return OnnxModel::load(worker.folder() + "/model.onnx");
  } catch (const WorkerFailure& failure) {
    fail("cannot read {}: PyTorch {}", quote(path), failure.what());
  }
}

bool has_shapes(const Held& held, const ImportOptions& options) {
  const auto has_dim = [&](const auto& dim) {
    const auto found = held.variant.dims.find(dim.first);
    return found != held.variant.dims.end() && found->second == dim.second;
  };
  const auto has_shape = [&](const auto& shape) {
    const auto port = std::ranges::find(held.graph.inputs(), shape.first, &Port::name);
    return port != held.graph.inputs().end() && held.graph.shape(port->value) == shape.second;
  };
  return std::ranges::all_of(options.dims, has_dim) && std::ranges::all_of(options.input_shapes, has_shape);
}

const Held* held_with_shapes(const SourceModel& source, const ImportOptions& options) {
  const std::vector<Held>& held = SourceAccess::state(source).held;
  const auto found = std::ranges::find_if(held, [&](const Held& each) { return has_shapes(each, options); });
  return found != held.end() ? &*found : nullptr;
}

bool is_cut_again(const Held& held, const ImportOptions& options) {
  return (!options.from.empty() && options.from != held.variant.from) ||
         (!options.to.empty() && options.to != held.variant.to);
}

}  // namespace

SourceModel SourceModel::load(const std::string& path) {
  const bool is_pytorch = path.ends_with(".pt2");
  State state{is_pytorch ? exported_by_pytorch(path) : OnnxModel::load(path)};
  remember_paths(is_pytorch ? std::vector{path} : state.onnx->files(), state.files);
  return SourceAccess::make(std::move(state));
}

SourceModel SourceModel::from_bytes(std::span<const std::byte> bytes) {
  return SourceAccess::make({OnnxModel::parse(Buffer::copy_of(bytes))});
}

OnnxModel onnx_of(const SourceModel& source) {
  const SourceAccess::State& state = SourceAccess::state(source);
  return state.onnx ? *state.onnx : as_onnx(state.held[0].graph);
}

const Held* find_held(const SourceModel& source, const ImportOptions& options) {
  const Held* held = held_with_shapes(source, options);
  return held != nullptr && !is_cut_again(*held, options) ? held : nullptr;
}

Graph import_graph(const SourceModel& source, const ImportOptions& options, Report& report) {
  const Held* held = held_with_shapes(source, options);
  if (held != nullptr && !is_cut_again(*held, options)) return held->graph;
  Graph graph = (held != nullptr ? as_onnx(held->graph) : onnx_of(source)).import(options, report);
  pin_cpu_layers(graph);
  return graph;
}

std::vector<ImportOptions> import_variants(const SourceModel& source, const ModelOptions& options) {
  std::vector<ImportOptions> variants = import_variants(options);
  const std::vector<Held>& held = SourceAccess::state(source).held;
  if (held.size() < 2 || !options.dims.empty() || !options.input_shapes.empty()) return variants;
  variants.resize(held.size(), ImportOptions(variants[0]));
  for (size_t i = 0; i < held.size(); ++i) variants[i].dims = held[i].variant.dims;
  return variants;
}

std::vector<ImportOptions> import_variants(const ModelOptions& options) {
  constexpr size_t kMostGraphs = 256;
  std::vector<ImportOptions> variants = {
      {options.input_shapes, {}, options.cut_from, options.cut_to, options.max_memory, options.input_values}};
  for (const auto& [name, values] : options.dims) {
    if (values.empty()) fail_usage("{} gives the dimension {} no value", spelled::option("dims"), quote(name));
    if (variants.size() * values.size() > kMostGraphs)
      fail_usage("the values of {} make more than {} graphs", spelled::option("dims"), kMostGraphs);
    std::vector<ImportOptions> combined;
    for (const ImportOptions& variant : variants) {
      for (auto value = values.begin(); value != values.end(); ++value) {
        if (std::find(values.begin(), value, *value) == value) combined.emplace_back(variant).dims[name] = *value;
      }
    }
    variants = std::move(combined);
  }
  return variants;
}

}  // namespace npuc
