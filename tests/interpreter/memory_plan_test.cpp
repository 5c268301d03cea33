#include "runtime/interpreter/memory_plan.h"

#include <random>

#include <gtest/gtest.h>

#include "npuc/error.h"

namespace npuc::interpreter {
namespace {

TEST(MemoryPlan, AChainTakesTurns) {
  const std::vector<Block> blocks = {{640, 0, 1}, {640, 1, 2}, {600, 2, 3}, {0, 0, 3}};
  EXPECT_EQ(to_string(blocks, plan_memory(blocks)),
            "1280 bytes, and at most 1280 alive\n"
            "####################.................... steps 0-1: 640 bytes at 0\n"
            "....................#################### steps 1-2: 640 bytes at 640\n"
            "###################..................... steps 2-3: 600 bytes at 0\n"
            "........................................ steps 0-3: 0 bytes at 0\n");
}

TEST(MemoryPlan, TheCheckerSeesEachFault) {
  const std::vector<Block> blocks = {{128, 0, 1}, {64, 1, 2}};
  EXPECT_NO_THROW(check_plan(blocks, {{0, 128}, 192}));
  EXPECT_THROW(check_plan(blocks, {{0, 64}, 192}), Error);
  EXPECT_THROW(check_plan(blocks, {{0, 0}, 192}), Error);
  EXPECT_THROW(check_plan(blocks, {{0, 130}, 256}), Error);
  EXPECT_THROW(check_plan(blocks, {{0, 192}, 192}), Error);
}

TEST(MemoryPlan, NetworksWithSkipsComeWithinATenthOfTheirPeak) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<Block> blocks;
    for (int64_t step = 0; step < 80; ++step) {
      const auto life = static_cast<int64_t>(random() % 4 == 0 ? 1 + random() % 12 : 1);
      blocks.push_back({static_cast<int64_t>(1 + random() % 12) << (8 + random() % 3), step, step + life});
    }
    const MemoryPlan plan = plan_memory(blocks);
    check_plan(blocks, plan);
    EXPECT_LE(10 * plan.bytes, 11 * peak_bytes(blocks)) << "seed " << seed;
  }
}

TEST(MemoryPlan, AnUnrolledLoopThatKeepsEveryStepIsPlanned) {
  constexpr int64_t kSteps = 20'000;
  std::vector<Block> blocks;
  for (int64_t step = 0; step < kSteps; ++step) blocks.push_back({256, step, step % 2 == 0 ? step + 1 : kSteps});
  const MemoryPlan plan = plan_memory(blocks);
  check_plan(blocks, plan);
  EXPECT_LE(10 * plan.bytes, 11 * peak_bytes(blocks));
}

}  // namespace
}  // namespace npuc::interpreter
