#include "core/ir/ops/movement.h"

#include <array>
#include <limits>

#include "core/ir/ops/checks.h"
#include "core/support/checked.h"

namespace npuc::ops {

Types Reshape::infer(Operands operands) const {
  expect_count(operands, 1);
  check_shape(shape);
  if (element_count(shape) != operands[0].elements()) {
    fail("{} cannot be reshaped to {}", to_string(operands[0].shape), to_string(shape));
  }
  return {{operands[0].dtype, shape}};
}

Types Transpose::infer(Operands operands) const {
  expect_count(operands, 1);
  if (std::ssize(permutation) != operands[0].rank() || !is_permutation(permutation)) {
    fail("{} is no permutation of {} axes", to_string(permutation), operands[0].rank());
  }
  return {{operands[0].dtype, permuted(operands[0].shape, permutation)}};
}

Types Concat::infer(Operands operands) const {
  expect_count(operands, 1, std::numeric_limits<size_t>::max());
  expect_same_dtype(operands);
  expect_axis(axis, operands[0]);
  TensorType result = operands[0];
  int64_t total = 0;
  for (const TensorType& part : operands) {
    expect_rank(part, result.rank(), result.rank(), "an input");
    result.shape[axis] = part.shape[axis];
    expect_shape(part, result.shape, "an input");
    total = checked_add(total, part.shape[axis]);
  }
  result.shape[axis] = total;
  return {result};
}

std::optional<Concat> Concat::follow(const AxisChange& change, Operands /*unused*/) const {
  return Concat{change.new_axis(axis)};
}

Slice Slice::along(const Shape& shape, int64_t axis, int64_t begin, int64_t end) {
  Slice slice{Ints(shape.size(), 0), Ints(shape.size(), 1), shape};
  slice.starts[axis] = begin;
  slice.sizes[axis] = end - begin;
  return slice;
}

void Slice::fields(Fields& field) {
  field("starts", starts);
  field("steps", steps);
  field("sizes", sizes);
}

Types Slice::infer(Operands operands) const {
  expect_count(operands, 1);
  const TensorType& x = operands[0];
  expect_list(starts, x.rank(), 0, "starts");
  expect_list(steps, x.rank(), -kMaxElements, "steps");
  expect_list(sizes, x.rank(), 0, "sizes");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(steps[axis] != 0, "the step along axis {} is 0", axis);
    if (sizes[axis] == 0) continue;
    const int64_t last = checked_add(starts[axis], checked_mul(sizes[axis] - 1, steps[axis]));
    require(starts[axis] < x.shape[axis] && last >= 0 && last < x.shape[axis], "the slice leaves axis {}", axis);
  }
  return {{x.dtype, sizes}};
}

std::optional<Slice> Slice::follow(const AxisChange& change, Operands /*unused*/) const {
  return Slice{change.apply(starts, 0), change.apply(steps, 1), change.apply(sizes, 1)};
}

std::span<const std::string_view> enum_names(Pad::Mode /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"constant", "reflect", "edge", "wrap"});
  return kNames;
}

void Pad::fields(Fields& field) {
  field("begin", begin);
  field("end", end);
  field("mode", mode);
  field("value", value);
}

Types Pad::infer(Operands operands) const {
  expect_count(operands, 1);
  TensorType result = operands[0];
  expect_list(begin, result.rank(), 0, "the padding before");
  expect_list(end, result.rank(), 0, "the padding after");
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    const int64_t added = begin[axis] + end[axis];
    require(mode == Mode::kConstant || added == 0 || result.shape[axis] > 0,
            "axis {} is empty, so it has nothing to repeat", axis);
    result.shape[axis] += added;
  }
  return {result};
}

std::optional<Pad> Pad::follow(const AxisChange& change, Operands /*unused*/) const {
  return Pad{change.apply(begin, 0), change.apply(end, 0), mode, value};
}

Types Tile::infer(Operands operands) const {
  expect_count(operands, 1);
  TensorType result = operands[0];
  expect_list(repeats, result.rank(), 0, "repeats");
  for (int64_t axis = 0; axis < result.rank(); ++axis)
    result.shape[axis] = checked_mul(result.shape[axis], repeats[axis]);
  return {result};
}

std::optional<Tile> Tile::follow(const AxisChange& change, Operands /*unused*/) const {
  return Tile{change.apply(repeats, 1)};
}

Types Expand::infer(Operands operands) const {
  expect_count(operands, 1);
  if (!broadcasts_to(operands[0].shape, shape)) {
    fail("{} cannot be expanded to {}", to_string(operands[0].shape), to_string(shape));
  }
  return {{operands[0].dtype, shape}};
}

std::optional<Expand> Expand::follow(const AxisChange& change, Operands /*unused*/) const {
  return Expand{change.apply(shape, 1)};
}

void Trilu::fields(Fields& field) {
  field("upper", upper);
  field("diagonal", diagonal);
}

Types Trilu::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_rank(operands[0], 2, kMaxRank);
  expect_list({diagonal}, 1, -kMaxElements, "the diagonal");
  return {operands[0]};
}

}  // namespace npuc::ops
