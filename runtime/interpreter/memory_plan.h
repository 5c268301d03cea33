#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// Sizes and lifetimes in, offsets out. It knows nothing of ops.
namespace npuc::interpreter {

inline constexpr int64_t kBlockAlignment = 64;

struct Block {
  int64_t bytes = 0;
  int64_t first = 0;  // The steps at which it is alive, both included.
  int64_t last = 0;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// The best plan is NP-hard to find, so this is a heuristic. Blocks are placed largest first, each at the lowest offset
// that is free for its lifetime. While the plan is larger than peak_bytes(), the block that reaches highest moves to
// the front of the order and all are placed again, a bounded number of times.
MemoryPlan plan_memory(std::span<const Block> blocks);

// The most that is alive at once, which no plan can beat.
int64_t peak_bytes(std::span<const Block> blocks);

// Fails if a block is misaligned, lies outside the arena, or shares a byte with another while both are alive.
void check_plan(std::span<const Block> blocks, const MemoryPlan& plan);

// A line for each block, with a bar for its place in the arena.
std::string to_string(std::span<const Block> blocks, const MemoryPlan& plan);

}  // namespace npuc::interpreter
