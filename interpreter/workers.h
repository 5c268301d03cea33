#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "kernels/tuned/kernel.h"
#include "support/buffer.h"

struct pthreadpool;

namespace npuc::interpreter {

// The CPUs that this process may use.
int available_threads();

// The threads of one run, each with its scratch memory. They start when a kernel first has work for them.
class Workers {
 public:
  explicit Workers(int count) : shares_(count) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  void reserve_scratch(int64_t bytes);

  // Runs every task. Its scratch must have been reserved.
  void run(const kernels::Kernel& kernel, const kernels::Addresses& at);

  // Between kernels the threads spin. This lets them sleep.
  void rest();

 private:
  // A thread starts on its own stretch of the tasks, which tends to be what it wrote in the kernel before and still has
  // in its cache. Then it helps the others.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    MutableBuffer scratch;
  };

  bool has_threads() const;
  void work(size_t thread);

  std::vector<Share> shares_;
  pthreadpool* pool_ = nullptr;
  int pool_process_ = 0;
  bool spinning_ = false;
  const kernels::Kernel* kernel_ = nullptr;
  const kernels::Addresses* addresses_ = nullptr;
};

}  // namespace npuc::interpreter
