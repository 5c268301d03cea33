#include "runtime/interpreter/executable.h"

#include <algorithm>
#include <chrono>
#include <unordered_set>

#include "core/support/checked.h"
#include "core/support/interruption.h"
#include "core/support/memory_limit.h"
#include "core/support/text.h"
#include "runtime/interpreter/table_chains.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::interpreter {
namespace {

using Home = Storage::Home;
using Clock = std::chrono::steady_clock;

void check_memory(const Graph& graph, int64_t working_bytes, int64_t max_memory) {
  int64_t needed = working_bytes;
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) needed = checked_add(needed, graph.type(port.value).bytes());
  }
  const MemoryLimit limit(max_memory);
  require(needed <= limit.bytes(), "a run needs {}", limit.shortfall(needed));
}

}  // namespace

// Where each storage is in one run.
struct Executable::Memory {
  std::span<const Tensor> inputs;
  std::byte* arena;
  std::vector<MutableBuffer> outputs;

  std::byte* to_write(const Storage& storage) const {
    return storage.home == Home::kOutput ? outputs[storage.position].data() : arena + storage.position;
  }

  const std::byte* to_read(const Storage& storage) const {
    if (storage.home == Home::kConstant) return storage.constant.data.data();
    return storage.home == Home::kInput ? inputs[storage.position].data.data() : to_write(storage);
  }

  Buffer copy(const Storage& storage) const {
    return Buffer::copy_of({to_read(storage), static_cast<size_t>(storage.bytes)});
  }
};

Executable::Executable(const LoweredGraph& lowered, const SessionOptions& options, const kernels::Host& host, bool fuse,
                       int64_t most_packed_bytes)
    : graph_(lowered.graph),
      host_(host),
      schedule_(make_schedule(lowered, options.precision, fuse)),
      node_kernels_(graph_.node_count()) {
  check_memory(graph_, schedule_.arena_bytes, options.max_memory);
  std::unordered_set<const std::byte*> packed;
  int64_t packed_bytes = 0;
  for (const Step& step : schedule_.steps) {
    try {
      kernels_.push_back(prepare(step, host));
    } catch (const Error& error) {
      fail("{}: {}", describe(graph_.node(step.nodes.back())), error.what());
    }
    is_prepared_in_each_run_.push_back(false);
    std::unique_ptr<kernels::Kernel>& kernel = kernels_.back();
    if (!kernel) continue;
    scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
    const Node& node = graph_.node(step.nodes.back());
    shareable_work_ += shareable_work(*kernel, node.op, graph_.signature(node));

    int64_t more = 0;
    for (const std::span<const std::byte> weights : kernel->packed_weights())
      more += packed.contains(weights.data()) ? 0 : std::ssize(weights);
    check_memory(graph_, schedule_.arena_bytes + packed_bytes + more, options.max_memory);
    if (packed_bytes + more > most_packed_bytes) {
      kernel.reset();
      is_prepared_in_each_run_.back() = true;
      continue;
    }
    for (const std::span<const std::byte> weights : kernel->packed_weights()) packed.insert(weights.data());
    packed_bytes += more;
    if (step.kind == Step::Kind::kNode) node_kernels_[index_of(step.nodes[0])] = kernel.get();
  }
  check_memory(graph_, schedule_.arena_bytes + packed_bytes + host.threads * scratch_bytes_, options.max_memory);
}

std::unique_ptr<kernels::Kernel> Executable::prepare(const Step& step, const kernels::Host& host) const {
  const Node& node = graph_.node(step.nodes.back());
  switch (step.kind) {
    case Step::Kind::kAlias:
      return nullptr;
    case Step::Kind::kHalving: {
      const TensorType& type = graph_.type(step.halved);
      if (!type.encoding) return kernels::halving_kernel(type.elements(), host);
      return kernels::table_kernel(halved(kernels::every_stored_value(type)), 0, type.elements(), host);
    }
    case Step::Kind::kTable:
      return kernels::table_kernel(tabulate(graph_, step.nodes), 0, graph_.type(node.output()).elements(), host);
    case Step::Kind::kNode:
      break;
  }
  kernels::Request request{node.op, graph_.signature(node)};
  for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
    const Storage& storage = schedule_.storages[step.inputs[slot]];
    std::optional<Tensor>& constant = request.constants.emplace_back();
    if (storage.home == Home::kConstant) constant = {request.signature.inputs[slot], storage.constant.data};
  }
  return kernels::choose_kernel(request, host);
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs, Workspace& workspace, const Observer& observer,
                                    std::vector<StepProfile>* profile) const {
  if (std::ssize(workspace.arena) < schedule_.arena_bytes)
    workspace.arena = kernels::LargeBuffer(schedule_.arena_bytes);
  workspace.workers.reserve_scratch(scratch_bytes_);
  const std::vector<Storage>& storages = schedule_.storages;
  const auto is_written_in_place = [&](size_t port) {
    const Storage& storage = storages[schedule_.outputs[port]];
    return storage.home == Home::kOutput && storage.position == port;
  };
  Memory memory{inputs, workspace.arena.data(), std::vector<MutableBuffer>(schedule_.outputs.size())};
  for (size_t port = 0; port < memory.outputs.size(); ++port) {
    if (is_written_in_place(port)) memory.outputs[port] = MutableBuffer(storages[schedule_.outputs[port]].bytes);
  }

  workspace.workers.with_help(shareable_work_, [&] { run_steps(memory, workspace, observer, profile); });

  std::vector<Tensor> results(memory.outputs.size());
  for (size_t port = results.size(); port-- > 0;) {  // Backwards, since a port may copy an earlier one.
    results[port].type = graph_.type(graph_.outputs()[port].value);
    results[port].data = is_written_in_place(port) ? std::move(memory.outputs[port]).freeze()
                                                   : memory.copy(storages[schedule_.outputs[port]]);
  }
  return results;
}

void Executable::run_steps(const Memory& memory, Workspace& workspace, const Observer& observer,
                           std::vector<StepProfile>* profile) const {
  const std::vector<Storage>& storages = schedule_.storages;
  for (size_t index = 0; index < kernels_.size(); ++index) {
    const Step& step = schedule_.steps[index];
    const std::unique_ptr<kernels::Kernel> made_now = is_prepared_in_each_run_[index] ? prepare(step, host_) : nullptr;
    if (const kernels::Kernel* kernel = made_now ? made_now.get() : kernels_[index].get()) {
      workspace.inputs.clear();
      workspace.outputs.clear();
      for (const size_t input : step.inputs) workspace.inputs.push_back(memory.to_read(storages[input]));
      for (const size_t output : step.outputs) workspace.outputs.push_back(memory.to_write(storages[output]));
      const Clock::time_point start = profile != nullptr ? Clock::now() : Clock::time_point();
      run_kernel(*kernel, graph_.node(step.nodes.back()), workspace);
      if (profile != nullptr) {
        const std::chrono::duration<double> elapsed = Clock::now() - start;
        profile->push_back({step.nodes, kernel->name(), elapsed.count(), step.kind == Step::Kind::kHalving});
      }
    }
    if (!observer) continue;
    for (const auto& [value, storage] : step.finished)
      observer(value, {graph_.type(value), memory.copy(storages[storage])});
  }
}

void run_kernel(const kernels::Kernel& kernel, const Node& node, Workspace& workspace) {
  check_interruption();
  try {
    workspace.workers.run(kernel, {workspace.inputs, workspace.outputs});
  } catch (const Error& error) {
    fail("{}: {}", describe(node), error.what());
  }
}

}  // namespace npuc::interpreter
