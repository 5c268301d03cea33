// usage: make_contexts FOLDER
// Writes each sample that the folder lacks: its context and, for each graph, inputs and the reference's outputs.
#include <filesystem>

#include "api/runtime/internal.h"
#include "npuc/session.h"
#include "serializer/arrays/array_writer.h"
#include "tests/compatibility/maker/sampler.h"

namespace npuc::compatibility {
namespace {

void save(const Arrays& arrays, const std::string& path) {
  AtomicFile file(path);
  ArrayWriter writer(file);
  for (const auto& [name, array] : arrays) writer.append(name, to_tensor(array));
  writer.finish(Stacking::kSingle);
  file.commit();
}

void write(const Sample& sample, const std::string& stem) {
  Program context{"v73"};
  for (const Sampler& sampler : sample.graphs) context.entries.push_back({sampler.lowered()});
  const CompiledModel model = make_compiled_model(std::move(context));
  const Session session(model, {.kernels = "reference"});
  for (const Sampler& sampler : sample.graphs) {
    const Graph& graph = sampler.graph();
    Arrays inputs;
    for (size_t port = 0; port < graph.inputs().size(); ++port) {
      inputs.emplace(graph.inputs()[port].name, to_array(sampler.input_values()[port]));
    }
    save(inputs, fmt::format("{}.{}.inputs.npz", stem, graph.name));
    save(session.run(inputs), fmt::format("{}.{}.outputs.npz", stem, graph.name));
  }
  model.save(stem + ".npuc");
}

}  // namespace
}  // namespace npuc::compatibility

int main(int count, char** arguments) {
  if (count != 2) {
    fmt::print(stderr, "usage: make_contexts FOLDER\n");
    return 2;
  }
  for (const npuc::compatibility::Sample& sample : npuc::compatibility::samples_of_version1()) {
    const std::string stem = fmt::format("{}/{}", arguments[1], sample.name);
    if (!std::filesystem::exists(stem + ".npuc")) npuc::compatibility::write(sample, stem);
  }
}
