#include "runtime/executors/stream.h"

#include <algorithm>

#include "api/runtime/internal.h"
#include "npuc/session.h"

namespace npuc {
namespace {

// The first graph that has the shapes of the inputs that are given. If none has, running the first will say why.
const Graph& graph_for(const Program& program, const Arrays& inputs) {
  const auto found = std::ranges::find_if(program.entries, [&](const Entry& entry) {
    const Graph& graph = entry.host.graph;
    return std::ranges::all_of(graph.inputs(), [&](const Port& port) {
      const auto given = inputs.find(port.name);
      return given == inputs.end() || given->second.shape() == graph.shape(port.value);
    });
  });
  return (found != program.entries.end() ? *found : program.entries[0]).host.graph;
}

}  // namespace

struct Stream::State {
  Session session;
  std::vector<StatePorts> ports;
  FedBackState kept{ports};
};

Stream Session::stream(const std::vector<StateLink>& links) const {
  const Program& program = program_of(model());
  return Stream({*this, ports_of(program.entries[0].host.graph, merged_state(to_pairs(links), program.state))});
}

Stream::Stream(State state) : state_(std::make_unique<State>(std::move(state))) {}

Stream::Stream(const Stream& other) : Stream(*other.state_) {}

Stream& Stream::operator=(const Stream& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

Stream::~Stream() = default;

Arrays Stream::run(const Arrays& inputs) {
  const Graph& graph = graph_for(program_of(state_->session.model()), inputs);
  Sample left_out{std::vector<Tensor>(graph.inputs().size())};
  for (const StatePorts& ports : state_->ports) {
    const Port& port = graph.inputs()[ports.input];
    if (inputs.contains(port.name)) continue;
    const TensorType& type = graph.type(port.value);
    left_out.inputs[ports.input] = Tensor::from_floats(type, std::vector<float>(type.elements()));
    left_out.fed_back.push_back(ports.input);
  }
  const std::vector<Tensor> state = state_->kept.inputs_of(left_out);
  Arrays all = inputs;
  for (const size_t input : left_out.fed_back) all.emplace(graph.inputs()[input].name, to_array(state[input]));

  Arrays outputs = state_->session.run(all);
  std::vector<Tensor> encoded;
  for (const Port& port : graph.outputs())
    encoded.push_back({graph.type(port.value), to_tensor(outputs.at(port.name)).data});
  state_->kept.keep(encoded);
  return outputs;
}

void Stream::reset() { state_->kept.reset(); }

}  // namespace npuc
