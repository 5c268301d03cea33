#pragma once

#include <memory>
#include <vector>

#include "runtime/interpreter/interpreter.h"
#include "runtime/interpreter/schedule.h"
#include "runtime/interpreter/workers.h"
#include "runtime/kernels/tuned/choose.h"
#include "runtime/kernels/tuned/large_buffer.h"

namespace npuc::interpreter {

// What one run writes to, but for its outputs. It only grows, so runs after the first allocate nothing.
struct Workspace {
  explicit Workspace(int threads) : workers(threads) {}

  Workers workers;
  kernels::LargeBuffer arena;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

// A schedule with a kernel for each step.
class Executable {
 public:
  Executable(const LoweredGraph& lowered, const SessionOptions& options, const kernels::Host& host, bool fuse,
             int64_t most_packed_bytes);

  std::vector<Tensor> run(std::span<const Tensor> inputs, Workspace& workspace, const Observer& observer,
                          std::vector<StepProfile>* profile) const;

  // The kernel that runs this node alone, if there is one.
  const kernels::Kernel* kernel_of(NodeId node) const { return node_kernels_[index_of(node)]; }

 private:
  struct Memory;

  // What a run needs of the steps, side by side. A model that streams its weights finds none of this in the cache.
  struct Call {
    const kernels::Kernel* kernel;  // Null for an alias, and if it is prepared in each run.
    uint32_t inputs;                // How many of places_ are its inputs, and then its outputs.
    uint32_t outputs;
  };

  // Where a storage is: at an offset in the arena, in a port, or in a constant.
  struct Place {
    Storage::Home home;
    int64_t position;
    const std::byte* constant;

    static Place of(const Storage& storage) { return {storage.home, storage.position, storage.constant.data.data()}; }
  };

  void list_calls();

  void run_steps(const Memory& memory, Workspace& workspace, const Observer& observer,
                 std::vector<StepProfile>* profile) const;

  // Schedules the graph and makes its kernels. False if it has changed the fusions or the host, for another try.
  bool prepare_all(const LoweredGraph& lowered, const SessionOptions& options, Fusions& fusions,
                   int64_t most_packed_bytes);

  // Null for an alias, and for fused nodes that have no kernel.
  std::unique_ptr<kernels::Kernel> prepare(const Step& step) const;

  const Graph& graph_;
  kernels::Host host_;
  Schedule schedule_;
  std::vector<std::unique_ptr<kernels::Kernel>> kernels_;  // By step, as calls_ is.
  std::vector<Call> calls_;
  std::vector<Place> places_;
  std::vector<const kernels::Kernel*> node_kernels_;
  int64_t scratch_bytes_ = 0;
  int64_t shareable_work_ = 0;
};

// Puts the last node's name in front of a failure, such as an index out of range.
void run_kernel(const kernels::Kernel& kernel, const Graph& graph, const std::vector<NodeId>& nodes,
                Workspace& workspace);

}  // namespace npuc::interpreter
