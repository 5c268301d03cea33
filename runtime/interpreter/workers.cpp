#include "runtime/interpreter/workers.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include <sched.h>
#include <unistd.h>

#include "core/ir/ops/weighted.h"
#include "core/support/error.h"
#include "core/support/spelling.h"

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

// The other threads, and what they sleep on between kernels.
struct Workers::Crew {
  alignas(64) std::atomic<int64_t> news = 0;  // Counts kernels.
  std::atomic<bool> is_dismissed = false;
  std::atomic<int> sleepers = 0;
  std::mutex mutex;
  std::condition_variable wake;
  int process = getpid();
  std::vector<std::jthread> threads;

  void announce() {
    ++news;
    if (sleepers == 0) return;
    const std::lock_guard lock(mutex);
    wake.notify_all();
  }
};

Workers::Workers(int count) : shares_(count) {}
Workers::~Workers() { dismiss_crew(); }

void Workers::dismiss_crew() {
  if (!crew_) return;
  if (crew_->process != getpid()) {
    // A child of fork(), such as a Python data loader, has none of the threads, and must not wait for them.
    std::ignore = crew_.release();
    return;
  }
  crew_->is_dismissed = true;
  crew_->announce();
  crew_.reset();
}

void Workers::reserve_scratch(int64_t bytes) {
  for (Share& share : shares_) {
    if (std::ssize(share.scratch) < bytes) share.scratch = MutableBuffer(bytes);
  }
}

void Workers::choose_help(int64_t work) {
  wants_help_ = shares_.size() > 1 && work >= kLeastSharedWork;
  if (!wants_help_ || (crew_ && crew_->process == getpid())) return;
  dismiss_crew();
  crew_ = std::make_unique<Crew>();
  try {
    for (size_t thread = 1; thread < shares_.size(); ++thread) {
      crew_->threads.emplace_back([this, crew = crew_.get(), thread] { help(*crew, thread); });
    }
  } catch (const std::exception& error) {
    dismiss_crew();
    fail("cannot start {} threads ({}); ask for fewer with {}", shares_.size(), error.what(),
         spelled::option("threads"));
  }
}

void Workers::help(Crew& crew, size_t thread) {
  for (int64_t seen = crew.news; !crew.is_dismissed; seen = crew.news) {
    take_tasks(thread);
    const auto has_news = [&] { return crew.news != seen; };
    if (spin_until(has_news)) continue;
    std::unique_lock lock(crew.mutex);
    ++crew.sleepers;
    crew.wake.wait(lock, has_news);
    --crew.sleepers;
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
  crew_->announce();
  take_tasks(0);
  while (!spin_until([&] { return tasks_done_ == first + kernel.tasks(); })) std::this_thread::yield();
}

}  // namespace npuc::interpreter
