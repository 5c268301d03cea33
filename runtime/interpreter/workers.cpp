#include "runtime/interpreter/workers.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <pthreadpool.h>
#include <sched.h>
#include <unistd.h>

#include "core/ir/ops/weighted.h"
#include "core/support/error.h"

namespace npuc::interpreter {
namespace {

// About a fifth of a millisecond, or a few times what waking a thread takes.
constexpr int64_t kLeastSharedWork = 500'000;
constexpr int64_t kMultiplyAddsPerElement = 32;

// Gives up after a while, when it is better to leave the CPU to others.
template <class Condition>
bool spin_until(Condition condition) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point limit = Clock::now() + std::chrono::microseconds(200);
  while (!condition()) {
    if (Clock::now() > limit) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();  // Leaves the core to its other hardware thread.
#endif
  }
  return true;
}

}  // namespace

int64_t shareable_work(const kernels::Kernel& kernel, const Op& op, const Signature& signature) {
  if (kernel.tasks() <= 1) return 0;
  return std::max(signature.inputs[0].elements(), signature.outputs[0].elements()) +
         ops::multiply_adds(op, signature) / kMultiplyAddsPerElement;
}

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

void Workers::lead_with_help(int64_t work, const std::function<void()>& lead) {
  if (shares_.size() == 1 || work < kLeastSharedWork) return lead();
  if (!has_threads()) {
    pool_ = pthreadpool_create(shares_.size());
    pool_process_ = getpid();
    require(pool_ != nullptr, "cannot start {} threads", shares_.size());
  }
  lead_ = &lead;
  wants_help_ = true;

  // The pool gives index 0 to the calling thread. No other can take it, since none returns before the lead does.
  const auto play = [](void* self, size_t thread) {
    thread == 0 ? static_cast<Workers*>(self)->lead() : static_cast<Workers*>(self)->help(thread);
  };
  pthreadpool_parallelize_1d(pool_, play, this, shares_.size(), PTHREADPOOL_FLAG_YIELD_WORKERS);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Workers::lead() {
  try {
    (*lead_)();
  } catch (...) {
    failure_ = std::current_exception();
  }
  wants_help_ = false;
  announce();
}

void Workers::announce() {
  ++news_;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  wake_.notify_all();
}

void Workers::help(size_t thread) {
  for (int64_t seen = news_; wants_help_; seen = news_) {
    take_tasks(thread);
    const auto has_news = [&] { return news_ != seen; };
    if (spin_until(has_news)) continue;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, has_news);
    --sleepers_;
  }
}

void Workers::take_tasks(size_t thread) {
  int64_t done = 0;
  for (size_t turn = 0; turn < shares_.size(); ++turn) {
    Share& share = shares_[(thread + turn) % shares_.size()];
    for (int64_t task = share.next; task < share.end;) {
      if (!share.next.compare_exchange_weak(task, task + 1)) continue;
      kernel_->run(*addresses_, task - first_task_, shares_[thread].scratch.data());
      ++done;
      ++task;
    }
  }
  if (done > 0) tasks_done_ += done;
}

void Workers::run(const kernels::Kernel& kernel, const kernels::Addresses& at) {
  if (!wants_help_ || kernel.tasks() <= 1) {
    for (int64_t task = 0; task < kernel.tasks(); ++task) kernel.run(at, task, shares_[0].scratch.data());
    return;
  }
  kernel_ = &kernel;
  addresses_ = &at;
  const int64_t first = first_task_ = tasks_done_;
  const int64_t count = std::ssize(shares_);
  for (int64_t thread = 0; thread < count; ++thread) {
    shares_[thread].next = first + kernel.tasks() * thread / count;
    shares_[thread].end = first + kernel.tasks() * (thread + 1) / count;
  }
  announce();
  take_tasks(0);
  while (!spin_until([&] { return tasks_done_ == first + kernel.tasks(); })) std::this_thread::yield();
}

}  // namespace npuc::interpreter
