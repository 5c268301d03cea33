#include "api/python/native/snapshot.h"

#include <nlohmann/json.hpp>

#include "api/compiler/compilation.h"
#include "api/runtime/internal.h"
#include "serializer/context/serializer.h"

namespace npuc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decision, kind, topic, sources, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ImportOptions, input_shapes, dims, from, to, max_memory, input_values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SpeedChoices, rows, splits_all_heads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PipelineOptions, disabled_passes, channels_last, int32_io, quantize_io,
                                   keep_io_copies, verify, files_read, max_memory, speed)

namespace {

using Json = nlohmann::json;
using Held = SourceAccess::State::Held;

// A sample travels as a graph whose outputs are constants.
Graph as_graph(const Sample& sample) {
  Graph graph;
  graph.name = sample.origin;
  for (const Tensor& input : sample.inputs)
    graph.add_output(std::to_string(graph.outputs().size()), graph.add_constant(input));
  return graph;
}

Sample as_sample(const Graph& graph, const Json& fields) {
  Sample sample{{}, graph.name, fields.at("graph"), fields.at("index"), fields.at("fed_back")};
  for (const Port& port : graph.outputs()) sample.inputs.push_back(*graph.constant(port.value));
  return sample;
}

}  // namespace

Snapshot take_snapshot(const Compilation& compilation) {
  const CompilationAccess::State& state = CompilationAccess::state(compilation);
  const Program& program = program_of(state.model);
  Json settings = {{"variants", state.variants},   {"pipeline", state.pipeline},
                   {"is_strict", state.is_strict}, {"finalization_mode", state.finalization_mode},
                   {"decisions", state.decisions}, {"held", Json::array()}};
  std::vector<Graph> graphs;
  for (size_t entry = 0; entry < program.entries.size(); ++entry)
    graphs.insert(graphs.end(), {program.entries[entry].shipped, state.plain[entry]});
  for (const Held& held : SourceAccess::state(state.source).held) {
    graphs.push_back(held.graph);
    Json samples = Json::array();
    for (const Sample& sample : held.samples) {
      graphs.push_back(as_graph(sample));
      samples.push_back({{"graph", sample.graph}, {"index", sample.index}, {"fed_back", sample.fed_back}});
    }
    settings["held"].push_back({{"variant", held.variant}, {"samples", samples}});
  }
  const std::vector<uint8_t> packed = Json::to_msgpack(settings);  // Unlike JSON, it takes names that are not UTF-8.
  return {serialize(program), serialize_graphs(graphs), Buffer::copy_of(std::as_bytes(std::span(packed)))};
}

Compilation restore(const Snapshot& snapshot) {
  const auto* packed = reinterpret_cast<const uint8_t*>(snapshot.settings.data());
  const Json settings = Json::from_msgpack(packed, packed + snapshot.settings.size());
  Program program = read_context(snapshot.context);
  std::vector<Graph> graphs = read_graphs(snapshot.graphs);
  size_t taken = 0;
  const auto take = [&] { return std::move(graphs.at(taken++)); };

  std::vector<Graph> plain;
  for (Entry& entry : program.entries) {
    entry.shipped = take();
    plain.push_back(take());
  }
  PipelineOptions pipeline = settings.at("pipeline");
  pipeline.target = find_target(program.target);
  SourceAccess::State source{.files = pipeline.files_read, .is_kept = false};
  for (const Json& fields : settings.at("held")) {
    Held& held = source.held.emplace_back(Held{take(), fields.at("variant")});
    for (const Json& sample : fields.at("samples")) held.samples.push_back(as_sample(take(), sample));
  }
  CompiledModel model = make_compiled_model(std::move(program), pipeline.files_read);
  return CompilationAccess::make({SourceAccess::make(std::move(source)), settings.at("variants"), std::move(pipeline),
                                  settings.at("is_strict"), std::move(model), settings.at("decisions"),
                                  std::move(plain), settings.at("finalization_mode")});
}

}  // namespace npuc
