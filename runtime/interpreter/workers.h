#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/ir/op.h"
#include "core/support/buffer.h"
#include "runtime/kernels/tuned/kernel.h"

namespace npuc::interpreter {

// The CPUs that this process may use.
int available_threads();

// Roughly, in elements of an elementwise op, the time that other threads could share. 0 for a kernel of one task.
int64_t shareable_work(const kernels::Kernel& kernel, const Op& op, const Signature& signature);

// The threads of one run, each with its scratch memory.
//
// The caller runs the kernels in order, and the other threads help with whichever tasks they get to in time. A kernel
// is over when its tasks are, so on a busy machine a thread that is off its CPU holds nothing up.
class Workers {
 public:
  explicit Workers(int count);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  void reserve_scratch(int64_t bytes);

  // Calls lead() on this thread. The others help meanwhile, if there is enough shareable work to wake them for.
  template <class Lead>
  void with_help(int64_t work, Lead lead) {
    choose_help(work);
    lead();
  }

  // Runs every task. Its scratch must have been reserved.
  void run(const kernels::Kernel& kernel, const kernels::Addresses& at);

 private:
  // A thread starts on its own stretch of the tasks, which tends to be what it wrote in the kernel before and still has
  // in its cache. Then it takes from the others. Tasks are numbered on from one kernel to the next, so that a thread
  // that comes late cannot take one of a kernel that is over.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    std::atomic<int64_t> end = 0;
    MutableBuffer scratch;
  };

  struct Crew;

  void choose_help(int64_t work);
  void dismiss_crew();
  void help(Crew& crew, size_t thread);
  void take_tasks(size_t thread);

  std::vector<Share> shares_;
  std::unique_ptr<Crew> crew_;
  bool wants_help_ = false;

  // Only a thread that holds a task reads these.
  const kernels::Kernel* kernel_ = nullptr;
  const kernels::Addresses* addresses_ = nullptr;
  int64_t first_task_ = 0;

  alignas(64) std::atomic<int64_t> tasks_done_ = 0;
};

}  // namespace npuc::interpreter
