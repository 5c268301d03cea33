#include "delegate/partitioner.h"

#include <algorithm>
#include <random>

#include "core/ir/ops/pool.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

// The most stretches on the NPU along any path, which no grouping can beat.
int64_t least_npu_stages(const std::vector<Task>& tasks) {
  Ints stretches;
  for (const Task& task : tasks) {
    const bool on_npu = task.device == Device::kNpu;
    int64_t most = on_npu ? 1 : 0;
    for (const size_t earlier : task.after)
      most = std::max(most, stretches[earlier] + (on_npu && tasks[earlier].device == Device::kCpu ? 1 : 0));
    stretches.push_back(most);
  }
  return *std::max_element(stretches.begin(), stretches.end());
}

TEST(Partitioner, RandomGraphsGetAValidOrderAndTheFewestNpuStages) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Task> tasks;
    for (size_t index = 0; index < 12; ++index) {
      Task& task = tasks.emplace_back(Task{random() % 3 == 0 ? Device::kCpu : Device::kNpu, {}});
      for (size_t edges = random() % 3; edges > 0 && index > 0; --edges) task.after.push_back(random() % index);
    }

    std::vector<bool> done(tasks.size());
    int64_t npu_stages = 0;
    for (const Stage& stage : group_into_stages(tasks)) {
      npu_stages += stage.device == Device::kNpu ? 1 : 0;
      for (const size_t index : stage.tasks) {
        EXPECT_EQ(tasks[index].device, stage.device);
        for (const size_t earlier : tasks[index].after) EXPECT_TRUE(done[earlier]);
        done[index] = true;
      }
    }
    EXPECT_EQ(done, std::vector<bool>(tasks.size(), true));
    EXPECT_EQ(npu_stages, least_npu_stages(tasks));
  }
}

TEST(Partitioner, ACpuOpSaysWhichRuleItBrokeAndWhatWasFound) {
  GraphBuilder b;
  const ops::Pool dilated{.kernel = {2, 2}, .window = {{1, 1}, {2, 2}, {0, 0}, {0, 0}}};

  const Outcome result = compiled(b.finish({b.conv(b.op(dilated, {b.conv(b.input({1, 2, 9, 9}), 2)}), 2)}));

  ASSERT_EQ(result.partitions.size(), 3);
  ASSERT_EQ(result.partitions[1].nodes.size(), 1);
  EXPECT_THAT(result.partitions[1].nodes[0].reason, HasSubstr("[2,2]"));
  EXPECT_THAT(result.said(Remark::Kind::kWarning), HasSubstr("too few to pay"));
}

}  // namespace
}  // namespace npuc::testing
