#include "interpreter/workers.h"

#include <algorithm>
#include <thread>

#include <pthreadpool.h>
#include <sched.h>
#include <unistd.h>

#include "support/error.h"

namespace npuc::interpreter {

int available_threads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

Workers::~Workers() {
  if (has_threads()) pthreadpool_destroy(pool_);
}

// A child of fork(), such as a Python data loader, has the pool but none of its threads, and must not wait for them.
bool Workers::has_threads() const { return pool_ != nullptr && pool_process_ == getpid(); }

void Workers::reserve_scratch(int64_t bytes) {
  for (Share& share : shares_) {
    if (std::ssize(share.scratch) < bytes) share.scratch = MutableBuffer(bytes);
  }
}

void Workers::work(size_t thread) {
  for (size_t turn = 0; turn < shares_.size(); ++turn) {
    Share& share = shares_[(thread + turn) % shares_.size()];
    for (int64_t task = share.next++; task < share.end; task = share.next++) {
      kernel_->run(*addresses_, task, shares_[thread].scratch.data());
    }
  }
}

void Workers::run(const kernels::Kernel& kernel, const kernels::Addresses& at) {
  const int64_t count = std::ssize(shares_);
  if (count == 1 || kernel.tasks() <= 1) {
    for (int64_t task = 0; task < kernel.tasks(); ++task) kernel.run(at, task, shares_[0].scratch.data());
    return;
  }
  if (!spinning_ && !has_threads()) {
    pool_ = pthreadpool_create(count);
    pool_process_ = getpid();
    require(pool_ != nullptr, "cannot start {} threads", count);
  }
  for (int64_t thread = 0; thread < count; ++thread) {
    shares_[thread].next = kernel.tasks() * thread / count;
    shares_[thread].end = kernel.tasks() * (thread + 1) / count;
  }
  kernel_ = &kernel;
  addresses_ = &at;
  spinning_ = true;
  pthreadpool_parallelize_1d(
      pool_, [](void* self, size_t thread) { static_cast<Workers*>(self)->work(thread); }, this, count, 0);
}

void Workers::rest() {
  if (!spinning_) return;
  pthreadpool_parallelize_1d(
      pool_, [](void* /*unused*/, size_t /*unused*/) {}, nullptr, shares_.size(), PTHREADPOOL_FLAG_YIELD_WORKERS);
  spinning_ = false;
}

}  // namespace npuc::interpreter
