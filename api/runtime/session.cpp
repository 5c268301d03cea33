#include <mutex>
#include <unordered_set>

#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/ir/ops/movement.h"
#include "runtime/kernels/evaluate.h"

namespace npuc {
namespace {

// Hands each tensor of the source model to the user once, from the first value that holds it. A port's name goes with
// the port alone, so that an output is the very array that run() returns.
class SourceTensors {
 public:
  SourceTensors(const Graph& graph, const TensorCallback& callback) : graph_(graph), callback_(callback) {
    for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
      for (const Port& port : *ports) {
        if (taken_.insert(port.name).second) port_names_.emplace(port.value, port.name);
      }
    }
  }

  void operator()(ValueId value, const Tensor& tensor) {
    const auto [first, last] = port_names_.equal_range(value);
    for (auto port = first; port != last; ++port) callback_(port->second, to_array(tensor));
    for (const Origin& origin : graph_.origins(value)) {
      if (taken_.insert(origin.name).second) callback_(origin.name, to_array(as_in_source(tensor, origin)));
    }
  }

 private:
  const Graph& graph_;
  const TensorCallback& callback_;
  std::multimap<ValueId, std::string> port_names_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

struct Session::State {
  State(CompiledModel given_model, SessionOptions given_options)
      : model(std::move(given_model)), options(std::move(given_options)), graphs(model.graphs().size()) {
    if (const OpenExecutor& open = foreign_executor_of(model)) foreign = open(options);
  }

  CompiledModel model;
  SessionOptions options;
  std::unique_ptr<const Executor> foreign;

  // Each graph packs its own weights, so those after the first wait until they are used.
  mutable std::mutex mutex;
  mutable std::vector<std::unique_ptr<const PreparedGraph>> graphs;
};

const PreparedGraph& SessionAccess::prepared(const Session& session, size_t graph) {
  const Session::State& state = *session.state_;
  const std::lock_guard lock(state.mutex);
  if (!state.graphs[graph]) {
    const Stopwatch stopwatch;
    Interpreter interpreter(program_of(state.model).entries[graph].host, state.options);
    state.graphs[graph] =
        std::make_unique<PreparedGraph>(PreparedGraph{std::move(interpreter), stopwatch.elapsed_ms()});
  }
  return *state.graphs[graph];
}

Session::Session(const CompiledModel& model, const SessionOptions& options)
    : state_(std::make_shared<State>(model, options)) {
  if (!state_->foreign) SessionAccess::prepared(*this, 0);
}

const CompiledModel& Session::model() const { return state_->model; }

Arrays Session::run(const Arrays& inputs) const { return run(inputs, {}); }

Arrays Session::run(const Arrays& inputs, const TensorCallback& on_tensor) const {
  if (on_tensor) require_context(model(), "seeing the inner tensors");
  const size_t entry = choose_graph(model(), inputs);
  const Graph& graph = program_of(model()).entries[entry].host.graph;
  const std::vector<Tensor> tensors = in_port_order(graph, inputs);
  const std::vector<Tensor> results =
      state_->foreign ? state_->foreign->run(tensors)
                      : SessionAccess::prepared(*this, entry)
                            .interpreter.run(tensors, on_tensor ? SourceTensors(graph, on_tensor) : Observer());
  Arrays outputs;
  for (size_t port = 0; port < results.size(); ++port) {
    outputs.emplace(graph.outputs()[port].name, to_array(results[port]));
  }
  return outputs;
}

std::vector<Tensor> in_port_order(const Graph& graph, const Arrays& inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(graph.inputs().size());
  for (const Port& port : graph.inputs()) tensors.push_back(to_tensor(inputs.at(port.name)));
  return tensors;
}

Tensor as_in_source(const Tensor& tensor, const Origin& origin) {
  Tensor result = tensor.type.encoding ? Tensor::of(tensor.type.shape, tensor.to_floats()) : tensor;
  if (!is_identity(origin.permutation)) {
    const Op undo = ops::Transpose{inverse(origin.permutation)};
    result = kernels::evaluate(undo, {&result, 1}, undo.infer({&result.type, 1}))[0];
  }
  return Tensor::checked({result.type.dtype, origin.shape}, result.data);
}

}  // namespace npuc
