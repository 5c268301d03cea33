#include "core/ir/ops/indexing.h"

#include <algorithm>
#include <array>

#include "core/ir/ops/checks.h"

namespace npuc::ops {
namespace {

void expect_element_indices(const TensorType& data, const TensorType& indices, int64_t axis) {
  expect_indices(indices);
  expect_axis(axis, data);
  expect_rank(indices, data.rank(), data.rank(), "the index tensor");
  for (int64_t other = 0; other < data.rank(); ++other) {
    require(other == axis || indices.shape[other] <= data.shape[other],
            "the indices are longer than the data along axis {}", other);
  }
}

// The shape of the slices that the index tuples pick.
Shape picked_shape(const TensorType& data, const TensorType& indices, int64_t batch_dims) {
  expect_indices(indices);
  expect_rank(indices, 1, kMaxRank, "the index tensor");
  const int64_t depth = indices.shape.back();
  if (batch_dims < 0 || batch_dims >= indices.rank() || depth < 1 || batch_dims + depth > data.rank() ||
      !std::equal(data.shape.begin(), data.shape.begin() + batch_dims, indices.shape.begin())) {
    fail("indices of shape {} with {} batch axes do not fit data of shape {}", to_string(indices.shape), batch_dims,
         to_string(data.shape));
  }
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), data.shape.begin() + batch_dims + depth, data.shape.end());
  return shape;
}

void expect_updates(Operands operands, const Shape& shape, ScatterReduction reduction) {
  expect_dtype(operands[2], operands[0].dtype);
  expect_shape(operands[2], shape, "the update tensor");
  if (reduction != ScatterReduction::kNone) expect_number(operands[0]);
}

}  // namespace

Types Gather::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_indices(operands[1]);
  expect_axis(axis, operands[0]);
  Shape shape = operands[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), operands[1].shape.begin(), operands[1].shape.end());
  return {{operands[0].dtype, shape}};
}

std::optional<Gather> Gather::follow(const AxisChange& change, Operands operands) const {
  return operands[1].rank() == 1 ? std::optional(Gather{change.new_axis(axis)}) : std::nullopt;
}

Types GatherElements::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_element_indices(operands[0], operands[1], axis);
  return {{operands[0].dtype, operands[1].shape}};
}

Types GatherNd::infer(Operands operands) const {
  expect_count(operands, 2);
  return {{operands[0].dtype, picked_shape(operands[0], operands[1], batch_dims)}};
}

std::span<const std::string_view> enum_names(ScatterReduction /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"none", "add", "mul", "max", "min"});
  return kNames;
}

void ScatterElements::fields(Fields& field) {
  field("axis", axis);
  field("reduction", reduction);
}

Types ScatterElements::infer(Operands operands) const {
  expect_count(operands, 3);
  expect_element_indices(operands[0], operands[1], axis);
  expect_updates(operands, operands[1].shape, reduction);
  return {operands[0]};
}

Types ScatterNd::infer(Operands operands) const {
  expect_count(operands, 3);
  expect_updates(operands, picked_shape(operands[0], operands[1], 0), reduction);
  return {operands[0]};
}

void OneHot::fields(Fields& field) {
  field("axis", axis);
  field("depth", depth);
}

Types OneHot::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_indices(operands[0]);
  expect_shape(operands[1], {2}, "the pair of values");
  require(axis >= 0 && axis <= operands[0].rank(), "axis {} is outside the result", axis);
  require(depth >= 1, "the depth is {} and must be positive", depth);
  Shape shape = operands[0].shape;
  shape.insert(shape.begin() + axis, depth);
  return {{operands[1].dtype, shape}};
}

}  // namespace npuc::ops
