#include "runtime/interpreter/interpreter.h"

#include <array>
#include <list>
#include <mutex>

#include "core/support/spelling.h"
#include "core/support/text.h"
#include "runtime/interpreter/executable.h"

namespace npuc {
namespace {

using interpreter::Executable;
using interpreter::Workspace;

constexpr int kMostThreads = 1024;

kernels::Host host_for(const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail_usage("{} must be from 1 to {}, or 0 for all CPUs, not {}", spelled::option("threads"), kMostThreads,
               options.threads);
  }
  return {kernels::find_microkernels(options.kernels),
          options.threads > 0 ? options.threads : interpreter::available_threads()};
}

void check_inputs(const Graph& graph, std::span<const Tensor> inputs) {
  require(inputs.size() == graph.inputs().size(), "the graph takes {} inputs, not {}", graph.inputs().size(),
          inputs.size());
  for (size_t port = 0; port < inputs.size(); ++port) {
    const TensorType& wanted = graph.type(graph.inputs()[port].value);
    const Tensor& given = inputs[port];
    if (given.type.dtype != wanted.dtype || given.type.shape != wanted.shape || given.data.size() != wanted.bytes()) {
      fail("the input {} must be {}, not {}", quote(graph.inputs()[port].name), to_string(wanted.stored()),
           to_string(given.type.stored()));
    }
  }
}

// The types that the node has on these inputs.
Signature signature_on(const Graph& graph, const Node& node, std::span<const Tensor> inputs) {
  Signature signature = graph.signature(node);
  require(inputs.size() == node.inputs.size(), "{} takes {} inputs, not {}", describe(node), node.inputs.size(),
          inputs.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    TensorType& own = signature.inputs[slot];
    const TensorType& given = inputs[slot].type;
    if (node.op.is_on_stored_values() ? given.stored() != own.stored() : given.real() != own.real()) {
      fail("{} cannot read {} in place of {}", describe(node), to_string(given), to_string(own));
    }
    own = given;
  }
  return signature;
}

bool are_own_inputs(const Graph& graph, const Node& node, std::span<const Tensor> inputs) {
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Tensor* constant = graph.constant(node.input(slot));
    if (inputs[slot].type != graph.type(node.input(slot))) return false;
    if (constant != nullptr && !(constant->data == inputs[slot].data)) return false;
  }
  return true;
}

}  // namespace

struct Interpreter::State {
  State(const LoweredGraph& graph, const SessionOptions& given, int64_t most_packed)
      : lowered(graph),
        options(given),
        most_packed_bytes(most_packed),
        host(host_for(given)),
        in_half(graph.graph.node_count()) {
    for (const Partition& partition : lowered.partitions) {
      for (const PlacedNode& node : partition.nodes) {
        in_half[index_of(node.id)] = options.precision == Precision::kFp16 && partition.device == Device::kNpu;
      }
    }
  }

  // The reference kernels are what the rest is held to, so with them nothing is fused.
  const Executable& program(PrepareFor purpose) {
    const bool fuse = purpose == PrepareFor::kSpeed && host.microkernels != nullptr;
    const std::lock_guard lock(mutex);
    std::unique_ptr<const Executable>& prepared = programs[fuse ? 1 : 0];
    if (!prepared) prepared = std::make_unique<Executable>(lowered, options, host, fuse, most_packed_bytes);
    return *prepared;
  }

  // A workspace for as long as it lives.
  class Lease {
   public:
    explicit Lease(State& state) : state_(state) {
      const std::lock_guard lock(state.mutex);
      if (state.idle.empty()) state.idle.emplace_back(state.host.threads);
      held_.splice(held_.end(), state.idle, state.idle.begin());
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::lock_guard lock(state_.mutex);
      state_.idle.splice(state_.idle.begin(), held_);
    }

    Workspace& workspace() { return held_.front(); }

   private:
    State& state_;
    std::list<Workspace> held_;
  };

  const LoweredGraph& lowered;
  SessionOptions options;
  int64_t most_packed_bytes;
  kernels::Host host;
  std::vector<bool> in_half;

  std::mutex mutex;  // For what follows.
  std::array<std::unique_ptr<const Executable>, 2> programs;
  std::list<Workspace> idle;
};

Interpreter::Interpreter(const LoweredGraph& lowered, const SessionOptions& options, PrepareFor purpose,
                         int64_t most_packed_bytes)
    : state_(std::make_unique<State>(lowered, options, most_packed_bytes)) {
  state_->program(purpose);
}

Interpreter::Interpreter(Interpreter&&) noexcept = default;
Interpreter& Interpreter::operator=(Interpreter&&) noexcept = default;
Interpreter::~Interpreter() = default;

const Graph& Interpreter::graph() const { return state_->lowered.graph; }
std::string_view Interpreter::kernels() const { return kernels::name_of(state_->host); }
int Interpreter::threads() const { return state_->host.threads; }

std::vector<Tensor> Interpreter::run(std::span<const Tensor> inputs, const Observer& observer) const {
  check_inputs(graph(), inputs);
  for (size_t port = 0; observer && port < inputs.size(); ++port) {
    const ValueId value = graph().inputs()[port].value;
    observer(value, {graph().type(value), inputs[port].data});
  }
  const Executable& program = state_->program(observer ? PrepareFor::kObserving : PrepareFor::kSpeed);
  return program.run(inputs, State::Lease(*state_).workspace(), observer, nullptr);
}

std::vector<StepProfile> Interpreter::profile(std::span<const Tensor> inputs) const {
  check_inputs(graph(), inputs);
  std::vector<StepProfile> steps;
  const Executable& program = state_->program(PrepareFor::kSpeed);
  program.run(inputs, State::Lease(*state_).workspace(), {}, &steps);
  return steps;
}

std::vector<Tensor> Interpreter::run_node(NodeId id, std::span<const Tensor> inputs) const {
  const Node& node = graph().node(id);
  const auto as_held = [&](const Tensor& tensor) {
    const bool is_rounded = state_->in_half[index_of(id)] && interpreter::is_held_in_half(node.op, tensor.type);
    return is_rounded ? interpreter::halved(tensor) : tensor;
  };
  kernels::Request request{node.op, signature_on(graph(), node, inputs)};
  std::vector<Tensor> operands;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    operands.push_back(as_held(inputs[slot]));
    const bool is_constant = graph().constant(node.input(slot)) != nullptr;
    request.constants.push_back(is_constant ? std::optional(operands.back()) : std::nullopt);
  }

  const kernels::Kernel* kernel =
      are_own_inputs(graph(), node, inputs) ? state_->program(PrepareFor::kObserving).kernel_of(id) : nullptr;
  std::unique_ptr<kernels::Kernel> made_now;
  if (kernel == nullptr) kernel = (made_now = kernels::choose_kernel(request, state_->host)).get();

  State::Lease lease(*state_);
  Workspace& workspace = lease.workspace();
  const Types& types = request.signature.outputs;
  std::vector<MutableBuffer> written;
  workspace.inputs.clear();
  workspace.outputs.clear();
  for (const Tensor& operand : operands) workspace.inputs.push_back(operand.data.data());
  for (const TensorType& type : types) workspace.outputs.push_back(written.emplace_back(type.bytes()).data());
  workspace.workers.reserve_scratch(kernel->scratch_bytes());
  workspace.workers.with_help(interpreter::shareable_work(*kernel, node.op, request.signature),
                              [&] { run_kernel(*kernel, graph(), {id}, workspace); });

  std::vector<Tensor> results;
  results.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) results.push_back(as_held({types[i], std::move(written[i]).freeze()}));
  return results;
}

int64_t arena_bytes(const LoweredGraph& lowered) {
  return interpreter::make_schedule(lowered, Precision::kFp32, {}).arena_bytes;
}

}  // namespace npuc
