#include "runtime/interpreter/workers.h"

#include <chrono>
#include <thread>

#include <gmock/gmock.h>

#include "npuc/error.h"

namespace npuc::interpreter {
namespace {

constexpr int64_t kMuchWork = int64_t{1} << 30;

class Calling final : public kernels::Kernel {
 public:
  Calling(int64_t tasks, std::function<void(int64_t)> call) : Kernel("calling"), call_(std::move(call)) {
    tasks_ = tasks;
  }

  void run(const kernels::Addresses& /*at*/, int64_t task, std::byte* /*scratch*/) const override { call_(task); }

 private:
  std::function<void(int64_t)> call_;
};

TEST(Workers, EachTaskRunsOnceAndBeforeTheNextKernel) {
  Workers workers(5);
  for (int run = 0; run < 20; ++run) {
    workers.with_help(kMuchWork, [&] {
      for (int tasks = 1; tasks < 60; ++tasks) {
        std::vector<int> counts(tasks);
        const auto count = [&](int64_t task) {
          if (task == run && tasks % 16 == 0) std::this_thread::yield();
          ++counts.at(task);
        };
        workers.run(Calling(tasks, count), {});
        ASSERT_THAT(counts, testing::Each(1));
      }
    });
  }
}

TEST(Workers, AHelperThatFellAsleepWakesForTheNextKernel) {
  Workers workers(2);
  std::atomic<int> arrived = 0;
  const auto meet = [&](int64_t /*task*/) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  };
  workers.with_help(kMuchWork, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    workers.run(Calling(2, meet), {});
  });
  EXPECT_EQ(arrived, 2);
}

TEST(Workers, LittleWorkStaysOnTheCaller) {
  Workers workers(2);
  const auto check = [caller = std::this_thread::get_id()](int64_t /*task*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(std::this_thread::get_id(), caller);
  };
  workers.with_help(1000, [&] { workers.run(Calling(20, check), {}); });
}

TEST(Workers, TheLeadIsTheCallerAndMayFail) {
  Workers workers(3);
  const auto lead = [caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    fail("stopped");
  };
  for (int run = 0; run < 10; ++run) EXPECT_THROW(workers.with_help(kMuchWork, lead), Error);
}

}  // namespace
}  // namespace npuc::interpreter
