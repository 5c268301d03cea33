#include "delegate/speed/rows/folding.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "delegate/speed/rows/signal.h"

namespace npuc::speed {
namespace {

// Costs are in multiply-adds at a height of 1, on whole tiles of channels. They are fitted to Qualcomm's estimate.
constexpr double kPerElement = 16;         // Of an op with no kernel.
constexpr double kPerEvenOverlap = 1e6;    // Where the rows are whole tiles, and hold no junk.
constexpr double kPerRaggedOverlap = 6e6;  // Elsewhere.
constexpr double kPerRaggedElement = 100;  // For the way into such rows, and out of them.
constexpr int64_t kLeastPitchOfTwoTiles =
    32;  // Two tiles of rows are shared out better than one, unless they are short.
constexpr int64_t kLeastRaggedPitchOfTwoTiles = 128;
constexpr int64_t kMostPitchOfFewRows = 64;  // Longer rows lose more by an unfilled tile than by junk.
constexpr int64_t kFewestRows = 5;

double tiled(int64_t channels) { return static_cast<double>(round_up(channels, kTileChannels)); }

double tiled_elements(const Sequence& sequence) {
  return static_cast<double>(sequence.batch * sequence.length) * tiled(sequence.channels);
}

const Stack::Member& largest(const Stack& stack) {
  const auto size = [](const auto& entry) {
    return std::pair(tiled_elements(entry.second.sequence), entry.second.sequence.length);
  };
  return std::ranges::max_element(stack.members, {}, size)->second;
}

struct Work {
  double amount = 0;
  double overlaps = 0;
};

Work work_of(const Graph& graph, const Stack& stack) {
  Work work;
  for (const NodeId id : stack.nodes) {
    const Node& node = graph.node(id);
    const auto result = stack.members.find(node.output());
    if (result == stack.members.end()) continue;
    const double elements = tiled_elements(result->second.sequence);
    int64_t taps = 1;
    if (const auto* pool = node.op.get_if<ops::Pool>()) {
      taps = pool->kernel[1];
      work.amount += elements * kPerElement * static_cast<double>(taps);
    } else if (node.op.is<ops::Conv>()) {
      taps = graph.shape(node.input(1))[3];
      work.amount += elements * tiled(graph.shape(node.input(1))[1]) * static_cast<double>(taps);
    } else if (node.op.is<ops::ConvTranspose>()) {
      taps = graph.shape(node.input(1))[3];
      work.amount += tiled_elements(stack.members.at(node.input()).sequence) * tiled(graph.shape(node.input(1))[1]) *
                     static_cast<double>(taps);
    } else if (node.op.is_elementwise()) {
      work.amount += elements * kPerElement;
    }
    work.overlaps += taps > 1 ? 1 : 0;
  }
  return work;
}

}  // namespace

Folding folding_into(const Graph& graph, const Stack& stack, int64_t rows) {
  // Every tensor that the stack computes must fit its rows. What it only pads or joins need not.
  int64_t unit = 1;
  for (const auto& [value, member] : stack.members) {
    const Node* producer = graph.producer(value);
    if (producer != nullptr && std::ranges::binary_search(stack.nodes, producer->id) &&
        is_along_time(graph, *producer, member.sequence))
      continue;
    unit = std::max(unit, ceil_div(member.sequence.length, rows * member.rate));
  }

  // Rows of whole tiles are worth a little junk, unless that keeps statistics over time out of the rows.
  const auto takes_statistics = [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.op.is<ops::GroupNorm>() || !stack.members.contains(node.output());
  };
  const Stack::Member& main = largest(stack);
  if (main.sequence.length == rows * unit * main.rate && std::ranges::any_of(stack.nodes, takes_statistics))
    return {rows, unit};
  for (int64_t multiple = kTile / std::gcd(kTile, main.rate); multiple > 1; multiple /= 2) {
    if (round_up(unit, multiple) - unit <= unit / 4) return {rows, round_up(unit, multiple)};
  }
  return {rows, unit};
}

Folding best_folding(const Graph& graph, const Stack& stack) {
  const Stack::Member& main = largest(stack);
  const Work work = work_of(graph, stack);
  const auto pitch = [&](const Folding& folding) { return folding.unit * main.rate; };
  const auto is_even = [&](const Folding& folding) {
    return pitch(folding) % kTile == 0 && folding.rows * pitch(folding) == main.sequence.length;
  };
  if (work.amount < kPerEvenOverlap * (work.overlaps + 1)) return {};

  const Folding tall = folding_into(graph, stack, 2 * kTile);
  const Folding plain = folding_into(graph, stack, kTile);
  if (is_even(tall) && pitch(tall) >= kLeastPitchOfTwoTiles) return tall;
  if (is_even(plain)) return plain;
  for (int64_t rows = kTile - 1; rows >= kFewestRows; --rows) {
    const Folding few = folding_into(graph, stack, rows);
    if (is_even(few) && pitch(few) <= kMostPitchOfFewRows) return few;
  }
  if (work.amount < kPerRaggedOverlap * work.overlaps + kPerRaggedElement * tiled_elements(main.sequence)) return {};
  return pitch(tall) >= kLeastRaggedPitchOfTwoTiles && 2 * tall.unit <= plain.unit ? tall : plain;
}

}  // namespace npuc::speed
