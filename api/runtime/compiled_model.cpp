#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/support/mapped_file.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "serializer/context/serializer.h"

namespace npuc {
namespace {

std::vector<TensorInfo> describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorInfo> result;
  result.reserve(ports.size());
  for (const Port& port : ports) {
    result.push_back({port.name, to_element_type(graph.type(port.value).dtype), graph.shape(port.value)});
  }
  return result;
}

CompiledModel read(const Buffer& file, const std::vector<std::string>& paths) {
  try {
    const Stopwatch stopwatch;
    Program program = read_context(file);
    std::vector<std::string> loaded_from;
    remember_paths(paths, loaded_from);
    return ModelAccess::make({.program = std::move(program),
                              .read_ms = stopwatch.elapsed_ms(),
                              .loaded_from = loaded_from,
                              .format_version = format_version_of(file)});
  } catch (const Error& error) {
    fail("cannot load {}: {}", paths.empty() ? "the given file" : quote(paths[0]), error.what());
  }
}

}  // namespace

CompiledModel ModelAccess::make(CompiledModel::State state) {
  require(!state.program.entries.empty(), "internal error: a context needs a graph");
  for (const auto& [lowered, shipped] : state.program.entries) {
    const Graph& graph = lowered.graph;
    state.graphs.push_back({graph.name, describe_ports(graph, graph.inputs()), describe_ports(graph, graph.outputs())});
  }
  return CompiledModel(std::make_shared<CompiledModel::State>(std::move(state)));
}

CompiledModel make_compiled_model(Program program, std::vector<std::string> made_from) {
  return ModelAccess::make({.program = std::move(program), .made_from = std::move(made_from)});
}

CompiledModel make_foreign_model(Program ports, OpenExecutor open, std::vector<std::string> loaded_from) {
  return ModelAccess::make(
      {.program = std::move(ports), .loaded_from = std::move(loaded_from), .open_foreign = std::move(open)});
}

const OpenExecutor& foreign_executor_of(const CompiledModel& model) { return ModelAccess::state(model).open_foreign; }

void require_context(const CompiledModel& model, std::string_view purpose) {
  if (foreign_executor_of(model))
    fail_usage("{} needs a context, and {} is an ONNX file", purpose, quote(files_of(model)[0]));
}

std::vector<StatePair> to_pairs(const std::vector<StateLink>& links) {
  std::vector<StatePair> pairs;
  pairs.reserve(links.size());
  for (const StateLink& link : links) pairs.push_back({link.output, link.input});
  return pairs;
}

const Program& program_of(const CompiledModel& model) { return ModelAccess::state(model).program; }

std::vector<std::string> files_of(const CompiledModel& model) {
  const auto& state = ModelAccess::state(model);
  return state.loaded_from.empty() ? state.made_from : state.loaded_from;
}

CompiledModel CompiledModel::load(const std::string& path) { return read(read_file(path), {path}); }

CompiledModel CompiledModel::from_bytes(std::span<const std::byte> bytes) { return read(Buffer::copy_of(bytes), {}); }

void CompiledModel::save(const std::string& path) const {
  require_context(*this, "saving");
  OutputFiles files(state_->made_from);
  write_context(state_->program, files.open(path));
  files.commit();
}

std::vector<std::byte> CompiledModel::to_bytes() const {
  require_context(*this, "saving");
  const Buffer file = serialize(state_->program);
  return {file.bytes().begin(), file.bytes().end()};
}

const std::string& CompiledModel::target() const { return state_->program.target; }

std::vector<StateLink> CompiledModel::state() const {
  std::vector<StateLink> links;
  for (const StatePair& pair : state_->program.state) links.push_back({pair.output, pair.input});
  return links;
}

const std::vector<GraphInfo>& CompiledModel::graphs() const { return state_->graphs; }

}  // namespace npuc
