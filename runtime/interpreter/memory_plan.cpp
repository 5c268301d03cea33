#include "runtime/interpreter/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/support/checked.h"

namespace npuc::interpreter {
namespace {

constexpr int64_t kUnplaced = -1;
constexpr int kMostRounds = 200;

// These keep planning quick for huge graphs with many tensors alive at once, such as an unrolled RNN.
constexpr int64_t kMostPairs = 4'000'000;
constexpr int64_t kLongLife = 64;

int64_t padded(const Block& block) { return round_up(block.bytes, kBlockAlignment); }

// Calls start(i) and end(i) for each block, in order of time.
template <class Start, class End>
void sweep(std::span<const Block> blocks, Start start, End end) {
  std::vector<std::pair<int64_t, size_t>> events;  // Twice the step, and one more for an end.
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (blocks[index].bytes == 0) continue;
    events.emplace_back(2 * blocks[index].first, index);
    events.emplace_back(2 * blocks[index].last + 1, index);
  }
  std::sort(events.begin(), events.end());
  for (const auto& [time, index] : events) time % 2 == 0 ? start(index) : end(index);
}

int64_t count_overlapping_pairs(std::span<const Block> blocks) {
  int64_t pairs = 0;
  int64_t alive = 0;
  sweep(blocks, [&](size_t /*unused*/) { pairs += alive++; }, [&](size_t /*unused*/) { --alive; });
  return pairs;
}

// For each block, those that are alive at some time when it is.
using Neighbours = std::vector<std::vector<size_t>>;

Neighbours find_neighbours(std::span<const Block> blocks) {
  Neighbours neighbours(blocks.size());
  std::vector<size_t> alive;
  const auto start = [&](size_t index) {
    neighbours[index] = alive;
    for (const size_t other : alive) neighbours[other].push_back(index);
    alive.push_back(index);
  };
  sweep(blocks, start, [&](size_t index) { std::erase(alive, index); });
  return neighbours;
}

MemoryPlan place(std::span<const Block> blocks, const Neighbours& neighbours, const std::vector<size_t>& order) {
  MemoryPlan plan{std::vector(blocks.size(), kUnplaced)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t index : order) {
    taken.clear();
    for (const size_t other : neighbours[index]) {
      const int64_t begin = plan.offsets[other];
      if (begin != kUnplaced) taken.emplace_back(begin, begin + padded(blocks[other]));
    }
    std::sort(taken.begin(), taken.end());
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin - offset >= padded(blocks[index])) break;
      offset = std::max(offset, end);
    }
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, checked_add(offset, padded(blocks[index])));
  }
  return plan;
}

MemoryPlan search(std::span<const Block> blocks) {
  const Neighbours neighbours = find_neighbours(blocks);
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return blocks[a].bytes > blocks[b].bytes; });

  const int64_t least = peak_bytes(blocks);
  const int64_t work = 1 + std::ssize(blocks) + count_overlapping_pairs(blocks);
  MemoryPlan latest = place(blocks, neighbours, order);
  MemoryPlan best = latest;
  for (int64_t round = 0; round < std::min<int64_t>(kMostRounds, kMostPairs / work) && best.bytes > least; ++round) {
    const auto highest = std::find_if(order.begin(), order.end(), [&](size_t index) {
      return latest.offsets[index] + padded(blocks[index]) == latest.bytes;
    });
    std::rotate(order.begin(), highest, highest + 1);
    latest = place(blocks, neighbours, order);
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Block> blocks) {
  if (count_overlapping_pairs(blocks) <= kMostPairs) return search(blocks);

  // Long-lived blocks get a place of their own, above the others.
  const auto is_long_lived = [](const Block& block) { return block.last - block.first > kLongLife; };
  std::vector<Block> brief(blocks.begin(), blocks.end());
  std::replace_if(brief.begin(), brief.end(), is_long_lived, Block{});
  MemoryPlan plan = search(brief);
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (!is_long_lived(blocks[index])) continue;
    plan.offsets[index] = plan.bytes;
    plan.bytes = checked_add(plan.bytes, padded(blocks[index]));
  }
  return plan;
}

int64_t peak_bytes(std::span<const Block> blocks) {
  int64_t alive = 0;
  int64_t peak = 0;
  sweep(
      blocks, [&](size_t index) { peak = std::max(peak, alive = checked_add(alive, padded(blocks[index]))); },
      [&](size_t index) { alive -= padded(blocks[index]); });
  return peak;
}

void check_plan(std::span<const Block> blocks, const MemoryPlan& plan) {
  require(plan.offsets.size() == blocks.size(), "internal error: the memory plan is for other blocks");
  std::map<int64_t, int64_t> alive;  // From each block's first byte to its end.
  const auto start = [&](size_t index) {
    const int64_t begin = plan.offsets[index];
    const int64_t end = begin + blocks[index].bytes;
    require(begin >= 0 && begin % kBlockAlignment == 0 && end <= plan.bytes,
            "internal error: block {} is misaligned or outside the arena", index);
    const auto above = alive.lower_bound(end);
    require(above == alive.begin() || std::prev(above)->second <= begin,
            "internal error: block {} overlaps another that is alive", index);
    alive.emplace(begin, end);
  };
  sweep(blocks, start, [&](size_t index) { alive.erase(plan.offsets[index]); });
}

std::string to_string(std::span<const Block> blocks, const MemoryPlan& plan) {
  constexpr int64_t kColumns = 40;
  const int64_t column = std::max<int64_t>(ceil_div(plan.bytes, kColumns), 1);
  std::string text = fmt::format("{} bytes, and at most {} alive\n", plan.bytes, peak_bytes(blocks));
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    const int64_t offset = plan.offsets[index];
    std::string bar(kColumns, '.');
    std::fill(bar.begin() + offset / column, bar.begin() + ceil_div(offset + block.bytes, column), '#');
    text += fmt::format("{} steps {}-{}: {} bytes at {}\n", bar, block.first, block.last, block.bytes, offset);
  }
  return text;
}

}  // namespace npuc::interpreter
