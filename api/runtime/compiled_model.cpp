#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/support/mapped_file.h"
#include "core/support/output_paths.h"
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

CompiledModel read(Buffer file, const std::vector<std::string>& paths) {
  try {
    const Stopwatch stopwatch;
    Context context = read_context(std::move(file));
    return ModelAccess::make(std::move(context), stopwatch.elapsed_ms(), paths);
  } catch (const Error& error) {
    fail("cannot load {}: {}", paths.empty() ? "the given file" : quote(paths[0]), error.what());
  }
}

}  // namespace

CompiledModel ModelAccess::make(Context context, double read_ms, const std::vector<std::string>& files) {
  require(!context.graphs.empty(), "internal error: a context needs a graph");
  std::vector<GraphInfo> graphs;
  for (const LoweredGraph& lowered : context.graphs) {
    const Graph& graph = lowered.graph;
    graphs.push_back({graph.name, describe_ports(graph, graph.inputs()), describe_ports(graph, graph.outputs())});
  }
  CompiledModel::State state{std::move(context), std::move(graphs), read_ms};
  remember_paths(files, state.files);
  return CompiledModel(std::make_shared<CompiledModel::State>(std::move(state)));
}

CompiledModel make_compiled_model(Context context) { return ModelAccess::make(std::move(context)); }

const Context& context_of(const CompiledModel& model) { return ModelAccess::state(model).context; }

const std::vector<std::string>& files_of(const CompiledModel& model) { return ModelAccess::state(model).files; }

CompiledModel CompiledModel::load(const std::string& path) { return read(map_file(path), {path}); }

CompiledModel CompiledModel::from_bytes(std::span<const std::byte> bytes) { return read(Buffer::copy_of(bytes), {}); }

void CompiledModel::save(const std::string& path) const {
  AtomicFile file(path);
  write_context(state_->context, file);
  file.commit();
}

std::vector<std::byte> CompiledModel::to_bytes() const {
  const Buffer file = serialize(state_->context);
  return {file.bytes().begin(), file.bytes().end()};
}

const std::string& CompiledModel::target() const { return state_->context.target; }

const std::vector<GraphInfo>& CompiledModel::graphs() const { return state_->graphs; }

}  // namespace npuc
