#include "runtime/interpreter/executable.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <unordered_set>
#include <utility>

#include "core/support/checked.h"
#include "core/support/interruption.h"
#include "core/support/memory_limit.h"
#include "core/support/text.h"
#include "runtime/interpreter/bands.h"
#include "runtime/interpreter/conv_chains.h"
#include "runtime/interpreter/table_chains.h"
#include "runtime/kernels/tuned/prefetch.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::interpreter {
namespace {

using Home = Storage::Home;
using Clock = std::chrono::steady_clock;

// About as much as a kernel's own fields take.
constexpr int64_t kKernelBytes = 768;

constexpr int64_t kLeastPooledBytes = 2 << 20;

int64_t constant_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    if (const Tensor* constant = graph.constant(static_cast<ValueId>(index))) bytes += std::ssize(constant->data);
  }
  return bytes;
}

int64_t port_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) bytes = checked_add(bytes, graph.type(port.value).bytes());
  }
  return bytes;
}

}  // namespace

// Where each storage is in one run.
struct Executable::Memory {
  std::span<const Tensor> inputs;
  std::byte* arena;
  std::vector<MutableBuffer> outputs;

  std::byte* to_write(const Place& place) const {
    return place.home == Home::kOutput ? outputs[place.position].data() : arena + place.position;
  }

  const std::byte* to_read(const Place& place) const {
    if (place.home == Home::kConstant) return place.constant;
    return place.home == Home::kInput ? inputs[place.position].data.data() : to_write(place);
  }

  Buffer copy(const Storage& storage) const {
    return Buffer::copy_of({to_read(Place::of(storage)), static_cast<size_t>(storage.bytes)});
  }
};

Executable::Executable(const LoweredGraph& lowered, const SessionOptions& options, const kernels::Host& host, bool fuse,
                       int64_t most_packed_bytes)
    : graph_(lowered.graph), host_(host) {
  // A few weights would leave most of a huge page empty, and those that are packed in each run would leave holes.
  std::optional<kernels::BufferPool> pool;
  if (most_packed_bytes == INT64_MAX && options.max_memory == 0 && constant_bytes(graph_) >= kLeastPooledBytes)
    pool.emplace();
  Fusions fusions{.tables = fuse, .joint_steps = fuse};
  while (!prepare_all(lowered, options, fusions, most_packed_bytes)) check_interruption();
  list_calls();
}

void Executable::list_calls() {
  for (size_t index = 0; index < kernels_.size(); ++index) {
    const Step& step = schedule_.steps[index];
    calls_.push_back(
        {kernels_[index].get(), static_cast<uint32_t>(step.inputs.size()), static_cast<uint32_t>(step.outputs.size())});
    for (const std::vector<size_t>* storages : {&step.inputs, &step.outputs}) {
      for (const size_t storage : *storages) places_.push_back(Place::of(schedule_.storages[storage]));
    }
  }
}

bool Executable::prepare_all(const LoweredGraph& lowered, const SessionOptions& options, Fusions& fusions,
                             int64_t most_packed_bytes) {
  // The kernels of an earlier try keep their packed weights for this one, unless those were too large.
  std::vector<std::unique_ptr<kernels::Kernel>> earlier = std::exchange(kernels_, {});
  if (host_.is_short_of_memory) earlier.clear();
  schedule_ = make_schedule(lowered, options.precision, fusions);
  node_kernels_.assign(graph_.node_count(), nullptr);
  scratch_bytes_ = shareable_work_ = 0;

  const MemoryLimit limit(options.max_memory);
  const int64_t for_tensors = checked_add(schedule_.arena_bytes, port_bytes(graph_));
  const auto fits = [&](int64_t more) {
    const int64_t needed = checked_add(for_tensors, more);
    if (needed <= limit.bytes()) return true;
    require(!host_.is_short_of_memory, "a run needs {}", limit.shortfall(needed));
    host_.is_short_of_memory = true;
    fusions.joint_steps = false;  // They keep some tensors for longer, and take more scratch.
    return false;
  };
  if (!fits(0)) return false;

  const size_t refused_before = fusions.refused.size();
  std::unordered_set<const std::byte*> packed;
  int64_t packed_bytes = 0;
  for (const Step& step : schedule_.steps) {
    try {
      kernels_.push_back(prepare(step));
    } catch (const Error& error) {
      fail("{}: {}", describe(graph_.node(step.nodes.back())), error.what());
    }
    std::unique_ptr<kernels::Kernel>& kernel = kernels_.back();
    if (!kernel && step.kind != Step::Kind::kAlias) fusions.refused.insert(step.nodes.begin(), step.nodes.end());
    if (!kernel) continue;
    scratch_bytes_ = std::max(scratch_bytes_, kernel->scratch_bytes());
    for (const NodeId id : step.nodes) {
      shareable_work_ += shareable_work(*kernel, graph_.node(id).op, graph_.signature(graph_.node(id)));
    }

    int64_t more = 0;
    for (const std::span<const std::byte> weights : kernel->packed_weights())
      more += packed.contains(weights.data()) ? 0 : std::ssize(weights);
    if (!fits(packed_bytes + more)) return false;
    if (packed_bytes + more > most_packed_bytes) {
      kernel.reset();  // It is prepared in each run.
      continue;
    }
    for (const std::span<const std::byte> weights : kernel->packed_weights()) packed.insert(weights.data());
    packed_bytes += more;
    if (step.kind == Step::Kind::kNode) node_kernels_[index_of(step.nodes[0])] = kernel.get();
  }
  return fusions.refused.size() == refused_before && fits(packed_bytes + host_.threads * scratch_bytes_);
}

std::unique_ptr<kernels::Kernel> Executable::prepare(const Step& step) const {
  switch (step.kind) {
    case Step::Kind::kAlias:
      return nullptr;
    case Step::Kind::kHalving: {
      const TensorType& type = graph_.type(step.halved);
      if (!type.encoding) return kernels::halving_kernel(type.elements(), host_);
      return kernels::table_kernel(halved(kernels::every_stored_value(type)), 0, type.elements(), host_);
    }
    case Step::Kind::kTable: {
      const int64_t count = graph_.type(graph_.node(step.nodes.back()).output()).elements();
      return kernels::table_kernel(tabulate(graph_, step.nodes), 0, count, host_);
    }
    case Step::Kind::kFollowed:
      return kernels::choose_followed_kernel(request_for(graph_, schedule_, step), step.followers, host_);
    case Step::Kind::kBanded:
      return banded_kernel(graph_, schedule_, step, host_);
    case Step::Kind::kChained:
      return chained_kernel(graph_, schedule_, step, host_);
    case Step::Kind::kNode:
      break;
  }
  return kernels::choose_kernel(request_for(graph_, schedule_, step), host_);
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
  const Place* place = places_.data();
  for (size_t index = 0; index < calls_.size(); ++index) {
    const Call& call = calls_[index];
    const Step& step = schedule_.steps[index];
    if (index + 1 < calls_.size() && calls_[index + 1].kernel != nullptr)
      kernels::prefetch(calls_[index + 1].kernel, kKernelBytes);
    workspace.inputs.clear();
    workspace.outputs.clear();
    for (uint32_t i = 0; i < call.inputs; ++i) workspace.inputs.push_back(memory.to_read(*place++));
    for (uint32_t i = 0; i < call.outputs; ++i) workspace.outputs.push_back(memory.to_write(*place++));
    const std::unique_ptr<kernels::Kernel> made_now = call.kernel == nullptr ? prepare(step) : nullptr;
    if (const kernels::Kernel* kernel = made_now ? made_now.get() : call.kernel) {
      const Clock::time_point start = profile != nullptr ? Clock::now() : Clock::time_point();
      run_kernel(*kernel, graph_, step.nodes, workspace);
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

void run_kernel(const kernels::Kernel& kernel, const Graph& graph, const std::vector<NodeId>& nodes,
                Workspace& workspace) {
  check_interruption();
  try {
    workspace.workers.run(kernel, {workspace.inputs, workspace.outputs});
  } catch (const Error& error) {
    fail("{}: {}", describe(graph.node(nodes.back())), error.what());
  }
}

}  // namespace npuc::interpreter
