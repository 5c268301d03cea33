#include "runtime/kernels/tuned/moves.h"

#include "core/ir/op_table.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/shuffle.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::kernels::tuned {
namespace {

using Moves = std::vector<Move>;

// The whole output, seen in this shape, from the first input.
Moves gathered(Shape shape, Ints from_strides, int64_t from = 0) {
  Ints to_strides = strides_of(shape);
  return {{0, std::move(shape), from, std::move(from_strides), 0, std::move(to_strides)}};
}

Moves transposed(const Shape& shape, const Ints& permutation) {
  return gathered(permuted(shape, permutation), permuted(strides_of(shape), permutation));
}

// Each axis becomes two, one of which repeats the input.
Moves repeated(const Shape& input, const Shape& output, bool each_element) {
  const Ints strides = strides_of(input);
  Shape shape;
  Ints from_strides;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t repeats = output[axis] / input[axis];
    shape.insert(shape.end(), {each_element ? input[axis] : repeats, each_element ? repeats : input[axis]});
    from_strides.insert(from_strides.end(), {each_element ? strides[axis] : 0, each_element ? 0 : strides[axis]});
  }
  return gathered(shape, from_strides);
}

Moves reshape(const ops::Reshape& op, const Signature& /*unused*/) { return gathered(op.shape, strides_of(op.shape)); }

Moves transpose(const ops::Transpose& op, const Signature& types) {
  return transposed(types.inputs[0].shape, op.permutation);
}

Moves tile(const ops::Tile& /*unused*/, const Signature& types) {
  return repeated(types.inputs[0].shape, types.outputs[0].shape, false);
}

Moves expand(const ops::Expand& op, const Signature& types) {
  return repeated(padded_to_rank(types.inputs[0].shape, std::ssize(op.shape)), op.shape, false);
}

Moves slice(const ops::Slice& op, const Signature& types) {
  Ints strides = strides_of(types.inputs[0].shape);
  int64_t from = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    from += op.starts[axis] * strides[axis];
    if (op.sizes[axis] > 1) strides[axis] *= op.steps[axis];
  }
  return gathered(op.sizes, strides, from);
}

Moves concat(const ops::Concat& op, const Signature& types) {
  const Ints to_strides = strides_of(types.outputs[0].shape);
  Moves moves;
  int64_t position = 0;
  for (const TensorType& part : types.inputs) {
    moves.push_back({moves.size(), part.shape, 0, strides_of(part.shape), position * to_strides[op.axis], to_strides});
    position += part.shape[op.axis];
  }
  return moves;
}

// Along each axis, the padding before, the input and the padding after each read a stretch of the input.
Moves pad_from_input(const ops::Pad& op, const Signature& types) {
  constexpr size_t kMostMoves = 27;
  const Shape& input = types.inputs[0].shape;
  const bool reflects = op.mode == ops::Pad::Mode::kReflect;
  const bool wraps = op.mode == ops::Pad::Mode::kWrap;
  Moves moves = {{0, input, 0, strides_of(input), 0, strides_of(types.outputs[0].shape)}};
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t size = input[axis];
    const int64_t before = op.begin[axis];
    if (moves.size() > kMostMoves || ((reflects || wraps) && std::max(before, op.end[axis]) >= size)) return {};
    Moves longer;
    const auto add = [&](int64_t to, int64_t count, int64_t from, int64_t step) {
      for (Move move : count > 0 ? moves : Moves{}) {
        move.shape[axis] = count;
        move.from += from * move.from_strides[axis];
        move.from_strides[axis] *= step;
        move.to += to * move.to_strides[axis];
        longer.push_back(std::move(move));
      }
    };
    const int64_t step = reflects ? -1 : (wraps ? 1 : 0);
    add(0, before, reflects ? before : (wraps ? size - before : 0), step);
    add(before, size, 0, 1);
    add(before + size, op.end[axis], reflects ? size - 2 : (wraps ? 0 : size - 1), step);
    moves = std::move(longer);
  }
  return moves;
}

// Peels the padding off axis by axis; what is left is the input.
Moves pad(const ops::Pad& op, const Signature& types) {
  if (op.mode != ops::Pad::Mode::kConstant) return pad_from_input(op, types);
  const Shape& input = types.inputs[0].shape;
  Move rest{std::nullopt, types.outputs[0].shape, 0, Ints(input.size(), 0), 0, strides_of(types.outputs[0].shape)};
  Moves moves;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    for (const auto& [start, size] :
         {std::pair{int64_t{0}, op.begin[axis]}, {op.begin[axis] + input[axis], op.end[axis]}}) {
      if (size == 0) continue;
      Move& slab = moves.emplace_back(rest);
      slab.shape[axis] = size;
      slab.to += start * rest.to_strides[axis];
    }
    rest.shape[axis] = input[axis];
    rest.to += op.begin[axis] * rest.to_strides[axis];
  }
  moves.push_back({0, input, 0, strides_of(input), rest.to, rest.to_strides});
  return moves;
}

Moves channel_shuffle(const ops::ChannelShuffle& op, const Signature& types) {
  const int64_t channels = types.inputs[0].shape.back();
  return transposed({types.inputs[0].elements() / channels, op.groups, channels / op.groups}, {0, 2, 1});
}

Moves depth_to_space(const ops::DepthToSpace& op, const Signature& types) {
  const Shape& x = types.inputs[0].shape;
  const int64_t depth = types.outputs[0].shape[3];
  return op.depth_first ? transposed({x[0] * x[1], x[2], depth, op.block, op.block}, {0, 3, 1, 4, 2})
                        : transposed({x[0] * x[1], x[2], op.block, op.block, depth}, {0, 2, 1, 3, 4});
}

Moves space_to_depth(const ops::SpaceToDepth& op, const Signature& types) {
  const Shape& y = types.outputs[0].shape;
  return transposed({y[0] * y[1], op.block, y[2], op.block, types.inputs[0].shape[3]}, {0, 2, 1, 3, 4});
}

// Asks the reference, by resizing the indices along the axis.
bool repeats_each_element(ops::Resize op, const Shape& input, size_t axis) {
  constexpr int64_t kLongest = 1 << 20;
  const int64_t size = op.sizes[axis];
  if (size % input[axis] != 0 || size > kLongest) return false;
  Shape line(input.size(), 1);
  op.sizes = line;
  op.sizes[axis] = size;
  line[axis] = input[axis];
  for (size_t other = 0; other < input.size(); ++other) {
    if (other != axis) op.scales[other] = 1;
  }
  const Tensor indices = Tensor::of(line, identity_permutation(input[axis]));
  const TensorType result{DataType::kInt64, op.sizes};
  const Ints chosen = evaluate(op, {&indices, 1}, {&result, 1})[0].to_integers();
  for (int64_t i = 0; i < size; ++i) {
    if (chosen[i] != i / (size / input[axis])) return false;
  }
  return true;
}

Moves resize(const ops::Resize& op, const Signature& types) {
  if (op.mode != ops::Interpolation::kNearest || op.coordinates == ops::Resize::Coordinates::kTfCropAndResize)
    return {};
  const Shape& input = types.inputs[0].shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!repeats_each_element(op, input, axis)) return {};
  }
  return repeated(input, op.sizes, true);
}

}  // namespace

std::vector<Move> moves_of(const Op& op, const Signature& signature) {
  static const auto kTable = [] {
    OpTable<Moves(const Signature&)> table;
    [&](auto... functions) { (table.add(functions), ...); }(reshape, transpose, tile, expand, slice, concat, pad,
                                                            channel_shuffle, depth_to_space, space_to_depth, resize);
    return table;
  }();
  return kTable.contains(op) ? kTable(op, signature) : Moves{};
}

}  // namespace npuc::kernels::tuned
