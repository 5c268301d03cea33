#include "delegate/speed/rows/stack.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "delegate/speed/draft.h"

namespace npuc::speed {
namespace {

// The shortest sequence that is folded. A shorter one is a few tiles either way, and its rows would be mostly overlap.
constexpr int64_t kLeastLength = 32;
// What is joined to a sequence must be this many times shorter than it, or piecing it into the rows does not pay.
constexpr int64_t kLeastBodyShare = 4;
// Keeps products of strides far from overflow.
constexpr int64_t kHighestRate = int64_t{1} << 24;

struct Rate {
  int64_t steps = 1;
  int64_t per = 1;

  Rate operator*(const Rate& other) const {
    const int64_t common = std::gcd(steps * other.steps, per * other.per);
    return {steps * other.steps / common, per * other.per / common};
  }
  Rate inverse() const { return {per, steps}; }
  bool is_extreme() const { return std::max(steps, per) > kHighestRate; }
  bool operator==(const Rate&) const = default;
};

// An input or output that a node can have in rows, with its rate relative to the node's other links.
struct Link {
  ValueId value;
  bool channels_last;
  Rate rate;
};
using Links = std::vector<Link>;

const ops::Window* window_of(const Op& op) {
  if (const auto* conv = op.get_if<ops::Conv>()) return &conv->window;
  if (const auto* deconv = op.get_if<ops::ConvTranspose>()) return &deconv->window;
  const auto* pool = op.get_if<ops::Pool>();
  return pool != nullptr ? &pool->window : nullptr;
}

// In rows the padding is ordinary data, so an average that must not count its padding cannot be folded.
bool can_pool_in_rows(const ops::Pool& pool, const Shape& input) {
  if (pool.kernel[0] != 1 || pool.window.is_dilated()) return false;
  const ops::Window window = pool.window_without_ceil_mode({1, input[3]});
  return pool.kind != ops::Pool::Kind::kAverage || !window.is_padded() ||
         (pool.count_include_pad && window == pool.window);
}

Links window_links(const Graph& graph, const Node& node, const ops::Window& window) {
  const Shape& input = graph.shape(node.input());
  if (window.rank() != 2 || input[2] != 1 || graph.shape(node.output())[2] != 1) return {};
  if (window.pads_begin[0] != 0 || window.pads_end[0] != 0) return {};
  if (const auto* pool = node.op.get_if<ops::Pool>()) {
    if (pool->kernel == Shape{1, input[3]} && !window.is_padded()) return {{node.input(), false, {}}};
    if (!can_pool_in_rows(*pool, input)) return {};
  } else if (graph.shape(node.input(1))[2] != 1) {
    return {};
  }
  const Rate stride{window.strides[1]};
  if (stride.is_extreme()) return {};
  return {{node.input(), false, node.op.is<ops::ConvTranspose>() ? stride.inverse() : stride},
          {node.output(), false, {}}};
}

// Nearest upsampling by a whole factor repeats each step, so no row needs another.
Links resize_links(const Graph& graph, const Node& node, const ops::Resize& resize) {
  using enum ops::Resize::Coordinates;
  using enum ops::Resize::Rounding;
  const Shape& input = graph.shape(node.input());
  if (input.size() != 4 || resize.mode != ops::Interpolation::kNearest) return {};
  const int64_t factor = resize.sizes[3] / input[3];
  const bool repeats = resize.rounding == kFloor ? resize.coordinates == kAsymmetric
                                                 : resize.rounding != kCeil && resize.coordinates == kHalfPixel;
  if (!repeats || factor > kHighestRate || resize.sizes != Shape{input[0], input[1], 1, input[3] * factor}) return {};
  if (input[2] != 1 || resize.scales != std::vector<float>{1, 1, 1, static_cast<float>(factor)}) return {};
  return {{node.input(), false, {1, factor}}, {node.output(), false, {}}};
}

Links view_links(const Graph& graph, const Node& node, const Sequence& result) {
  for (const bool channels_last : {result.channels_last, !result.channels_last}) {
    const std::optional<Sequence> input = Sequence::of(graph.shape(node.input()), channels_last);
    if (!input || input->batch != result.batch || input->length != result.length) continue;
    const auto* transpose = node.op.get_if<ops::Transpose>();
    if (transpose != nullptr ? transpose->permutation[result.time_axis] == input->time_axis &&
                                   (result.batch == 1 || transpose->permutation[0] == 0)
                             : channels_last == result.channels_last || result.channels == 1)
      return {{node.input(), channels_last, {}}, {node.output(), result.channels_last, {}}};
  }
  return {};
}

// Whether the op treats each time step by itself, and has a form for rows.
bool is_stepwise(const Graph& graph, const Node& node, const Sequence& result) {
  const Shape& input = graph.shape(node.input());
  const Op& op = node.op;
  if (op.is<ops::FullyConnected>()) return result.channels_last;
  if (const auto* norm = op.get_if<ops::LayerNorm>()) {
    return result.channels_last && norm->axis == result.channel_axis &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId parameter) { return graph.type(parameter).rank() <= 1; });
  }
  if (const auto* softmax = op.get_if<ops::Softmax>()) return softmax->axis == result.channel_axis;
  if (const auto* reduce = op.get_if<ops::Reduce>()) return reduce->axes == Ints{result.channel_axis};
  if (const auto* concat = op.get_if<ops::Concat>()) return concat->axis == result.channel_axis;
  if (const auto* slice = op.get_if<ops::Slice>()) {
    Shape sizes = input;
    sizes[result.channel_axis] = result.channels;
    return sizes == slice->sizes && slice->steps[result.time_axis] == 1 && (result.batch == 1 || slice->steps[0] == 1);
  }
  return !result.channels_last && input.size() == 4 && input[2] == 1 &&
         (op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>());
}

// The node's inputs and outputs that would be in rows, given its result's layout. Empty if it cannot work on rows.
Links links_of(const Graph& graph, const Node& node, bool channels_last) {
  if (node.outputs.size() != 1 || node.inputs.empty() || !node.cpu_reason.empty()) return {};
  if (!is_movable(graph.type(node.input())) || !is_movable(graph.type(node.output()))) return {};
  if (const ops::Window* window = window_of(node.op))
    return channels_last ? Links{} : window_links(graph, node, *window);
  if (const auto* resize = node.op.get_if<ops::Resize>())
    return channels_last ? Links{} : resize_links(graph, node, *resize);

  const std::optional<Sequence> input = Sequence::of(graph.shape(node.input()), channels_last);
  const auto* reduce = node.op.get_if<ops::Reduce>();
  if (reduce != nullptr && input && std::ranges::count(reduce->axes, input->time_axis) > 0)
    return {{node.input(), channels_last, {}}};

  const std::optional<Sequence> result = Sequence::of(graph.shape(node.output()), channels_last);
  if (!result) return {};
  if (node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>()) return view_links(graph, node, *result);
  Links links;
  if (is_along_time(graph, node, *result)) {
    links.push_back({node.input(node.op.is<ops::Concat>() ? longest_operand(graph, node) : 0), false, {}});
  } else if (node.op.is_elementwise() && !node.op.is_on_stored_values()) {
    for (const ValueId operand : node.inputs) {
      if (!is_movable(graph.type(operand))) return {};
      if (result->of_operand(graph.shape(operand)).length == 1 || graph.constant(operand) != nullptr) continue;
      if (graph.type(operand).rank() != graph.type(node.output()).rank()) return {};
      links.push_back({operand, channels_last, {}});
    }
  } else if (is_stepwise(graph, node, *result)) {
    for (size_t i = 0; i < (node.op.is<ops::Concat>() ? node.inputs.size() : 1); ++i)
      links.push_back({node.input(i), channels_last, {}});
  } else {
    return {};
  }
  links.push_back({node.output(), channels_last, {}});
  return links;
}

class StackFinder {
 public:
  StackFinder(const Graph& graph, std::set<NodeId>& taken) : graph_(graph), taken_(taken) {}

  std::optional<Stack> grow_from(const Node& seed) {
    const Links links = links_of(graph_, seed, false);
    if (links.size() < 2 || !join(seed, links, {})) return std::nullopt;
    while (!pending_.empty()) {
      const ValueId value = pending_.back();
      pending_.pop_back();
      if (const Node* producer = graph_.producer(value)) reach(*producer, value);
      for (const Use use : graph_.uses(value)) reach(graph_.node(use.node), value);
    }
    return finish();
  }

 private:
  void reach(const Node& node, ValueId from) {
    for (const bool channels_last : {false, true}) {
      if (taken_.contains(node.id)) return;
      const Links links = links_of(graph_, node, channels_last);
      const auto link = std::ranges::find(links, from, &Link::value);
      if (link != links.end()) join(node, links, known_.at(from).rate * link->rate.inverse());
    }
  }

  bool join(const Node& node, Links links, Rate rate) {
    if (rate.is_extreme()) return false;
    for (Link& link : links) {
      link.rate = link.rate * rate;
      const TensorType& type = graph_.type(link.value);
      const std::optional<Sequence> sequence = Sequence::of(type.shape, link.channels_last);
      if (!sequence || sequence->length < kLeastLength || !is_movable(type) || link.rate.is_extreme()) return false;
      if (std::lcm(common_per_, link.rate.per) > kHighestRate) return false;
      const auto known = known_.find(link.value);
      if (known != known_.end() &&
          (known->second.channels_last != link.channels_last || known->second.rate != link.rate))
        return false;
    }
    for (const Link& link : links) {
      common_per_ = std::lcm(common_per_, link.rate.per);
      if (known_.emplace(link.value, link).second) pending_.push_back(link.value);
    }
    taken_.insert(node.id);
    nodes_[node.id] = std::move(links);
    return true;
  }

  // Drops two kinds of node that are not between two convolutions or pools of the stack. Channels-last layers gain
  // nothing from rows, and are folded only to keep the convolutions on both sides of them folded. A Quantize or
  // Dequantize stays outside, since integers move into and out of rows more cheaply than floats.
  void drop_outer_layers() {
    std::set<NodeId> after_window;
    std::set<NodeId> before_window;
    for (const auto& [id, links] : nodes_) {
      const Node& node = graph_.node(id);
      const auto follows = [&](ValueId input) {
        return graph_.producer(input) != nullptr && after_window.contains(graph_.producer(input)->id);
      };
      if (window_of(node.op) != nullptr || std::ranges::any_of(node.inputs, follows)) after_window.insert(id);
    }
    for (auto entry = nodes_.rbegin(); entry != nodes_.rend(); ++entry) {
      const Node& node = graph_.node(entry->first);
      const auto leads = [&](Use use) { return before_window.contains(use.node); };
      if (window_of(node.op) != nullptr || std::ranges::any_of(graph_.uses(node.output()), leads))
        before_window.insert(node.id);
    }
    std::erase_if(nodes_, [&](const auto& entry) {
      if (after_window.contains(entry.first) && before_window.contains(entry.first)) return false;
      const Node& node = graph_.node(entry.first);
      if (node.op.is<ops::Convert>() && !graph_.encoding(after_window.contains(node.id) ? node.output() : node.input()))
        return true;
      const bool is_apart = !after_window.contains(entry.first) && !before_window.contains(entry.first);
      return std::ranges::all_of(entry.second, &Link::channels_last) ||
             (is_apart && std::ranges::any_of(entry.second, &Link::channels_last));
    });
  }

  Stack finish() {
    drop_outer_layers();
    Stack stack;
    int64_t common = 0;
    for (const auto& [id, links] : nodes_) {
      stack.nodes.push_back(id);
      for (const Link& link : links) {
        const int64_t rate = (link.rate * Rate{common_per_}).steps;
        common = std::gcd(common, rate);
        if (const std::optional<Sequence> sequence = Sequence::of(graph_.shape(link.value), link.channels_last))
          stack.members.emplace(link.value, Stack::Member{*sequence, rate});
      }
    }
    for (auto& [value, member] : stack.members) member.rate /= common;
    return stack;
  }

  const Graph& graph_;
  std::set<NodeId>& taken_;
  std::map<NodeId, Links> nodes_;  // A compact graph numbers its nodes in order.
  std::map<ValueId, Link> known_;
  std::vector<ValueId> pending_;
  int64_t common_per_ = 1;
};

}  // namespace

std::optional<Sequence> Sequence::of(const Shape& shape, bool channels_last) {
  const int64_t rank = std::ssize(shape);
  if (rank != 3 && (rank != 4 || (shape[1] != 1 && shape[2] != 1))) return std::nullopt;
  const int64_t middle = rank == 4 && shape[2] != 1 ? 2 : 1;
  const int64_t time = channels_last ? middle : rank - 1;
  const int64_t channel = channels_last ? rank - 1 : middle;
  return Sequence{channels_last, time, channel, shape[0], shape[channel], shape[time]};
}

Sequence Sequence::of_operand(const Shape& shape) const {
  const Shape padded = padded_to_rank(shape, std::max(time_axis, channel_axis) + 1);
  return {channels_last, time_axis, channel_axis, padded[0], padded[channel_axis], padded[time_axis]};
}

Shape Sequence::in_rows(int64_t rows, int64_t pitch) const {
  return channels_last ? Shape{batch, rows, pitch, channels} : Shape{batch, channels, rows, pitch};
}

size_t longest_operand(const Graph& graph, const Node& concat) {
  const auto length = [&](ValueId operand) { return graph.shape(operand).back(); };
  return std::ranges::max_element(concat.inputs, {}, length) - concat.inputs.begin();
}

bool is_along_time(const Graph& graph, const Node& node, const Sequence& result) {
  if (result.channels_last) return false;
  const Shape& input = graph.shape(node.input(node.op.is<ops::Concat>() ? longest_operand(graph, node) : 0));
  const Shape& output = graph.shape(node.output());
  if (input.size() != output.size() || !std::equal(input.begin(), input.end() - 1, output.begin())) return false;
  const int64_t change = result.length - input.back();
  if (const auto* slice = node.op.get_if<ops::Slice>())
    return -change * kLeastBodyShare <= result.length && std::ranges::count(slice->steps, 1) == std::ssize(input);
  if (const auto* pad = node.op.get_if<ops::Pad>()) {
    if (pad->mode == ops::Pad::Mode::kConstant && pad->value == 0) return true;
    return pad->mode != ops::Pad::Mode::kWrap && change * kLeastBodyShare <= input.back();
  }
  const auto can_move = [&](ValueId operand) { return is_movable(graph.type(operand)); };
  return node.op.is<ops::Concat>() && change * kLeastBodyShare <= input.back() &&
         std::ranges::all_of(node.inputs, can_move);
}

std::vector<Stack> find_stacks(const Graph& graph) {
  std::vector<Stack> stacks;
  std::set<NodeId> taken;
  for (const NodeId id : graph.sorted_nodes()) {
    if (taken.contains(id) || window_of(graph.node(id).op) == nullptr) continue;
    if (std::optional<Stack> stack = StackFinder(graph, taken).grow_from(graph.node(id)))
      stacks.push_back(std::move(*stack));
  }
  return stacks;
}

}  // namespace npuc::speed
