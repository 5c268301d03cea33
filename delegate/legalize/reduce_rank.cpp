// An op whose rank is over HTP's limit runs between Reshapes, with the neighbouring axes that it treats alike merged.
// A Transpose that still has too many becomes several, each of which moves one axis. Exact.

#include <algorithm>
#include <functional>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/tensor_views.h"
#include "delegate/legalize/rewrites.h"
#include "delegate/target/legality.h"
#include "quant/encodings.h"

namespace npuc::delegate {
namespace {

constexpr int64_t kRankOfAllOps = 4;
constexpr int64_t kRankOfTranspose = 5;

// Groups neighbouring axes that can be merged: those with equal keys that broadcast alike. An axis of size 1 in every
// tensor joins a neighbour.
class AxisGroups {
 public:
  AxisGroups(const std::vector<Shape>& shapes, const Ints& keys) {
    std::optional<Ints> previous;
    for (size_t axis = 0; axis < keys.size(); ++axis) {
      Ints pattern = {keys[axis]};
      for (const Shape& shape : shapes) pattern.push_back(shape[axis] == 1 ? 1 : 0);
      const bool is_idle = keys[axis] == 0 && std::find(pattern.begin() + 1, pattern.end(), 0) == pattern.end();
      if (!is_idle && previous && pattern != previous) ++count_;
      if (!is_idle) previous = pattern;
      group_of_.push_back(count_ - 1);
    }
  }

  int64_t count() const { return count_; }
  int64_t of(int64_t axis) const { return group_of_[axis]; }

  Ints merge(const Ints& per_axis) const {
    Ints merged(count_, 1);
    for (size_t axis = 0; axis < per_axis.size(); ++axis) merged[group_of_[axis]] *= per_axis[axis];
    return merged;
  }

 private:
  int64_t count_ = 1;
  Ints group_of_;
};

// How to rebuild an op on merged axes. `keys` has an entry for each axis, and only axes with equal keys may merge.
struct Merger {
  Ints keys;
  std::function<Op(const AxisGroups&)> rebuild;
};

template <class AlongAxis>
Merger along_axis(const AlongAxis& op, int64_t rank) {
  Ints keys(rank, 0);
  keys[op.axis] = 1;
  return {keys, [op](const AxisGroups& groups) {
            AlongAxis merged = op;
            merged.axis = groups.of(op.axis);
            return Op(merged);
          }};
}

Merger of_reduce(const ops::Reduce& reduce, int64_t rank) {
  Ints keys(rank, 0);
  for (const int64_t axis : reduce.axes) keys[axis] = 1;
  return {keys, [reduce](const AxisGroups& groups) {
            ops::Reduce merged = reduce;
            for (int64_t& axis : merged.axes) axis = groups.of(axis);
            merged.axes.erase(std::unique(merged.axes.begin(), merged.axes.end()), merged.axes.end());
            return Op(merged);
          }};
}

Merger of_slice(const ops::Slice& slice, const Shape& shape) {
  Ints keys(shape.size(), 0);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (slice.sizes[axis] != shape[axis] || (slice.steps[axis] != 1 && shape[axis] > 1)) keys[axis] = axis + 1;
  }
  return {keys, [slice, keys](const AxisGroups& groups) {
            ops::Slice merged{Ints(groups.count(), 0), Ints(groups.count(), 1), groups.merge(slice.sizes)};
            for (int64_t axis = 0; axis < std::ssize(keys); ++axis) {
              if (keys[axis] == 0) continue;
              merged.starts[groups.of(axis)] = slice.starts[axis];
              merged.steps[groups.of(axis)] = slice.steps[axis];
            }
            return Op(merged);
          }};
}

// Gives each axis that grows a key of its own, so that it is not merged.
Ints keys_where(const Shape& input, const Shape& output) {
  Ints keys(input.size(), 0);
  for (int64_t axis = 0; axis < std::ssize(keys); ++axis) keys[axis] = input[axis] == output[axis] ? 0 : axis + 1;
  return keys;
}

Merger of_pad(const ops::Pad& pad, const Ints& keys) {
  return {keys, [pad](const AxisGroups& groups) {
            ops::Pad merged{Ints(groups.count(), 0), Ints(groups.count(), 0), pad.mode, pad.value};
            for (int64_t axis = 0; axis < std::ssize(pad.begin); ++axis) {
              merged.begin[groups.of(axis)] += pad.begin[axis];
              merged.end[groups.of(axis)] += pad.end[axis];
            }
            return Op(merged);
          }};
}

std::optional<Merger> merger_of(const Op& op, const Shape& input, const Shape& output) {
  const int64_t rank = std::ssize(output);
  Ints keys(rank, 0);
  const auto unchanged = [op](const AxisGroups& /*unused*/) { return op; };
  if (op.is_elementwise()) return Merger{keys, unchanged};
  if (op.is<ops::FullyConnected>() || op.is<ops::MatMul>()) {
    keys.back() = 1;
    if (op.is<ops::MatMul>()) keys[rank - 2] = 2;
    return Merger{keys, unchanged};
  }
  if (const auto* expand = op.get_if<ops::Expand>()) {
    return Merger{keys,
                  [shape = expand->shape](const AxisGroups& groups) { return Op(ops::Expand{groups.merge(shape)}); }};
  }
  if (const auto* tile = op.get_if<ops::Tile>()) {
    return Merger{keys_where(input, output),
                  [repeats = tile->repeats](const AxisGroups& groups) { return Op(ops::Tile{groups.merge(repeats)}); }};
  }
  if (const auto* pad = op.get_if<ops::Pad>()) return of_pad(*pad, keys_where(input, output));
  if (const auto* slice = op.get_if<ops::Slice>()) return of_slice(*slice, input);
  if (const auto* reduce = op.get_if<ops::Reduce>()) return of_reduce(*reduce, rank);
  if (const auto* concat = op.get_if<ops::Concat>()) return along_axis(*concat, rank);
  if (const auto* softmax = op.get_if<ops::Softmax>()) return along_axis(*softmax, rank);
  if (const auto* arg = op.get_if<ops::ArgReduce>()) return along_axis(*arg, rank);
  if (const auto* top = op.get_if<ops::TopK>()) return along_axis(*top, rank);
  if (const auto* sum = op.get_if<ops::CumSum>()) return along_axis(*sum, rank);
  if (const auto* norm = op.get_if<ops::LpNorm>()) return along_axis(*norm, rank);
  if (const auto* norm = op.get_if<ops::LayerNorm>(); norm != nullptr && norm->axis == rank - 1)
    return along_axis(*norm, rank);
  if (op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>()) {
    keys[0] = 1;
    keys[1] = 2;
    return Merger{keys, unchanged};
  }
  return std::nullopt;
}

RewriteResult merge_axes(const Graph& graph, const Node& node, int64_t rank) {
  const std::optional<Merger> merger = merger_of(node.op, graph.shape(node.input()), graph.shape(node.output()));
  if (!merger) return merge_indexed_axes(graph, node);
  const size_t merged_inputs = node.op.all_inputs_alike() || node.op.is<ops::MatMul>() ? node.inputs.size() : 1;
  std::vector<Shape> shapes = {graph.shape(node.output())};
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (slot < merged_inputs) shapes.push_back(padded_to_rank(graph.shape(node.input(slot)), rank));
    if (slot >= merged_inputs && node.op.is<ops::LayerNorm>() && graph.type(node.input(slot)).rank() > 1)
      return kNoMatch;
  }
  const AxisGroups groups(shapes, merger->keys);
  if (groups.count() >= rank) return decline("no two of its {} axes can be merged", rank);

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < merged_inputs; ++slot)
    inputs[slot] = patch.reshape(inputs[slot], groups.merge(shapes[slot + 1]));
  const std::vector<ValueId> outputs =
      patch.add_node(merger->rebuild(groups), std::move(inputs), output_encodings(graph, node));
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.reshape(outputs[i], graph.shape(node.output(i))));
  return patch.say("{} of rank {} runs at rank {}", node.op.label(), rank, groups.count());
}

ValueId add_shuffle(Patch& patch, ValueId value, const Shuffle& shuffle) {
  return patch.transpose(patch.reshape(value, shuffle.shape), shuffle.permutation);
}

RewriteResult split_transpose(const Graph& graph, const Node& node) {
  Shuffle rest = coalesced(graph.shape(node.input()), node.op.get<ops::Transpose>().permutation);
  Patch patch(graph, node);
  ValueId value = node.input();
  while (std::ssize(rest.shape) > kRankOfTranspose) {
    // Putting an axis behind the one that it follows in the result lets the two merge.
    const int64_t anchor = rest.permutation[0];
    const int64_t follower = rest.permutation[1];
    const Ints step = moving_axis(std::ssize(rest.shape), follower, follower < anchor ? anchor : anchor + 1);
    value = add_shuffle(patch, value, coalesced(rest.shape, step));
    rest = coalesced(permuted(rest.shape, step), permuted(inverse(step), rest.permutation));
  }
  value = patch.reshape(patch.convert(add_shuffle(patch, value, rest), graph.encoding(node.output())),
                        graph.shape(node.output()));
  return patch.replace(node.output(), value)
      .say("Transpose of rank {} runs at rank {} or less", graph.type(node.input()).rank(), kRankOfTranspose);
}

bool has_scales_along_an_axis(const Graph& graph, const Node& node) {
  const auto varies = [&](ValueId value) {
    return graph.type(value).rank() > 2 && graph.encoding(value).value_or(Encoding{}).axis;
  };
  return std::any_of(node.inputs.begin(), node.inputs.end(), varies) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), varies);
}

}  // namespace

RewriteResult reduce_rank(const Graph& graph, const Node& node, const Target& target) {
  const TensorType& result = graph.type(node.output());
  const auto is_high = [&](ValueId value) { return graph.type(value).rank() > kRankOfAllOps; };
  const bool has_high_rank = is_high(node.output()) || std::ranges::any_of(node.inputs, is_high);
  if (!has_high_rank || result.elements() == 0 || has_scales_along_an_axis(graph, node)) return kNoMatch;
  // The Reshapes would absorb these conversions, which would then be split off again at their old rank.
  if (quant::is_quantize(graph, node) || quant::is_dequantize(graph, node) || node.op.is<ops::Reinterpret>())
    return kNoMatch;
  if (node.op.is<ops::Transpose>()) return result.rank() > kRankOfTranspose ? split_transpose(graph, node) : kNoMatch;
  const std::vector<Violation> broken = violations(target, graph, node);
  const auto is_about_rank = [](const Violation& violation) { return violation.remedy == Remedy::kLowerRank; };
  return std::ranges::any_of(broken, is_about_rank) ? merge_axes(graph, node, result.rank()) : kNoMatch;
}

}  // namespace npuc::delegate
