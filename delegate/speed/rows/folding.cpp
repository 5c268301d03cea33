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

// The cost model: cycles for one unit of each field, fitted to Qualcomm's estimate for random stacks. Channels count in
// whole tiles. is_even() defines "even" and "ragged".
struct Prices {
  // Cycles that folding into rows saves.
  double multiply_add;
  double depthwise_tap;  // For each element of the result, as are the next three.
  double dilated_tap;
  double pooled_tap;
  double element;

  // Cycles that folding adds.
  double even_overlap;
  double ragged_overlap;
  double overlapping_element;
  double ragged_kernel_element;  // For each element that a kernel reads.
  double ragged_edge_element;    // For each element that enters or leaves the rows.
  double ragged_statistics_element;
};
constexpr Prices kNarrowPrices = {4.7e-4, 0.086, 0.096, 0.036, 0.11, 3300, 940, 0.26, 0.21, 0, 0.15};
constexpr Prices kWidePrices = {1.3e-4, 0.092, 0.025, 0, 0.35, 0, 2500, 0.23, 0, 0.41, 0};
constexpr double kCyclesPerStack = 4000;  // The fixed cost of reshaping into rows and back.
constexpr double kMargin = 1.5;           // Costs are multiplied by this, to allow for the error of the fit.

// HTP shares out its work better over 16 rows (two tiles) than over 8, if the rows are at least this long.
constexpr int64_t kLeastPitchOfTwoTiles = 32;
constexpr int64_t kLeastRaggedPitchOfTwoTiles = 128;
// The longest rows of which there may be fewer than 8. Longer ones lose more by an unfilled tile than by junk at the
// end.
constexpr int64_t kMostPitchOfFewRows = 64;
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

int64_t pitch_of(const Stack& stack, const Folding& folding) { return folding.unit * largest(stack).rate; }

// Whether the row length is a whole number of tiles, and the sequence fills the rows exactly. A folding that is not
// even is "ragged".
bool is_even(const Stack& stack, const Folding& folding) {
  const int64_t pitch = pitch_of(stack, folding);
  return pitch % kTile == 0 && folding.rows * pitch == largest(stack).sequence.length;
}

class Balance {
 public:
  Balance(const Graph& graph, const Stack& stack, const Folding& folding)
      : graph_(graph), stack_(stack), rows_(static_cast<double>(folding.rows)), is_ragged_(!is_even(stack, folding)) {
    for (const NodeId id : stack.nodes) add_node(graph.node(id));
    const auto is_inside = [&](NodeId id) { return std::ranges::binary_search(stack.nodes, id); };
    for (const auto& [value, member] : stack.members) {
      const Node* producer = graph.producer(value);
      const bool stays = producer != nullptr && is_inside(producer->id) && !graph.is_output(value) &&
                         std::ranges::all_of(graph.uses(value), is_inside, &Use::node);
      if (is_ragged_ && !stays) cost_ += prices(value).ragged_edge_element * elements(value);
    }
  }

  bool gains() const { return saving_ > kCyclesPerStack + kMargin * cost_; }

 private:
  const Prices& prices(ValueId value) const {
    return size_of(graph_.type(value).dtype) == 1 ? kNarrowPrices : kWidePrices;
  }
  double elements(ValueId value) const { return tiled_elements(stack_.members.at(value).sequence); }

  void add_node(const Node& node) {
    const Prices& price = prices(node.input());
    if (!stack_.members.contains(node.output()) || node.op.is<ops::GroupNorm>()) {
      const double ways = node.op.is<ops::GroupNorm>() ? 2 : 1;  // A GroupNorm leaves the rows and comes back.
      if (is_ragged_) cost_ += ways * price.ragged_statistics_element * elements(node.input());
      return;
    }
    const double results = elements(node.output());
    if (const auto* pool = node.op.get_if<ops::Pool>()) {
      saving_ += price.pooled_tap * results * static_cast<double>(pool->kernel[1]);
      add_overlap(node, pool->kernel[1] - 1);
    } else if (const auto* conv = node.op.get_if<ops::Conv>()) {
      const Shape& weight = graph_.shape(node.input(1));
      double per_tap = conv->groups > 1 ? price.depthwise_tap : price.multiply_add * tiled(weight[1]);
      if (conv->window.dilations[1] > 1) per_tap += price.dilated_tap;
      saving_ += results * (price.element + per_tap * static_cast<double>(weight[3]));
      add_overlap(node, conv->window.extent(1, weight[3]) - 1);
    } else if (node.op.is<ops::ConvTranspose>()) {
      const Shape& weight = graph_.shape(node.input(1));
      saving_ += price.element * results +
                 price.multiply_add * elements(node.input()) * tiled(weight[1]) * static_cast<double>(weight[3]);
      add_overlap(node, weight[3] - 1);
    } else if (node.op.is_elementwise()) {
      saving_ += price.element * results;
    }
  }

  void add_overlap(const Node& node, int64_t columns) {
    if (columns == 0) return;
    const Prices& price = prices(node.input());
    const Shape& input = graph_.shape(node.input());
    cost_ += price.overlapping_element * static_cast<double>(input[0] * columns) * rows_ * tiled(input[1]);
    cost_ +=
        is_ragged_ ? price.ragged_overlap + price.ragged_kernel_element * elements(node.input()) : price.even_overlap;
  }

  const Graph& graph_;
  const Stack& stack_;
  double rows_;
  bool is_ragged_;
  double saving_ = 0;
  double cost_ = 0;
};

Folding best_shape(const Graph& graph, const Stack& stack) {
  const Folding tall = folding_into(graph, stack, 2 * kTile);
  const Folding plain = folding_into(graph, stack, kTile);
  if (is_even(stack, tall) && pitch_of(stack, tall) >= kLeastPitchOfTwoTiles) return tall;
  if (is_even(stack, plain)) return plain;
  for (int64_t rows = kTile - 1; rows >= kFewestRows; --rows) {
    const Folding few = folding_into(graph, stack, rows);
    if (is_even(stack, few) && pitch_of(stack, few) <= kMostPitchOfFewRows) return few;
  }
  return pitch_of(stack, tall) >= kLeastRaggedPitchOfTwoTiles && 2 * tall.unit <= plain.unit ? tall : plain;
}

}  // namespace

Folding folding_into(const Graph& graph, const Stack& stack, int64_t rows) {
  // Every tensor that the stack computes must fit its rows. The result of a Pad, Slice or Concat along time need not.
  int64_t unit = 1;
  for (const auto& [value, member] : stack.members) {
    const Node* producer = graph.producer(value);
    if (producer != nullptr && std::ranges::binary_search(stack.nodes, producer->id) &&
        is_along_time(graph, *producer, member.sequence))
      continue;
    unit = std::max(unit, ceil_div(member.sequence.length, rows * member.rate));
  }

  // Rounds the pitch up to whole tiles if that adds little junk. An exact fit is kept if the stack has a norm or a
  // reduction over time, since those cannot work on rows with junk.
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
  const Folding folding = best_shape(graph, stack);
  return Balance(graph, stack, folding).gains() ? folding : Folding{};
}

}  // namespace npuc::speed
