#include "core/ir/ops/reduction.h"

#include <algorithm>
#include <array>

#include "core/ir/ops/checks.h"

namespace npuc::ops {
namespace {

const TensorType& expect_numbers_along(Operands operands, int64_t axis) {
  expect_count(operands, 1);
  expect_number(operands[0]);
  expect_axis(axis, operands[0]);
  return operands[0];
}

template <class T>
T with_axis_changed(T op, const AxisChange& change) {
  op.axis = change.new_axis(op.axis);
  return op;
}

}  // namespace

std::span<const std::string_view> enum_names(Reduce::Kind /*unused*/) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1",
                                       "ReduceSumSquare", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"});
  return kNames;
}

void Reduce::fields(Fields& field) {
  field("kind", kind);
  field("axes", axes);
}

Types Reduce::infer(Operands operands) const {
  expect_count(operands, 1);
  TensorType result = operands[0];
  if (result.dtype != DataType::kBool || (kind != Kind::kMax && kind != Kind::kMin)) expect_number(result);
  if (kind >= Kind::kL2 && !is_float(result.dtype)) expect_float32(operands);
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    expect_axis(axis, result);
    if (axis <= previous) fail("the axes {} repeat or are out of order", to_string(axes));
    result.shape[axis] = 1;
    previous = axis;
  }
  return {result};
}

std::optional<Reduce> Reduce::follow(const AxisChange& change, Operands /*unused*/) const {
  Reduce changed = *this;
  for (int64_t& axis : changed.axes) axis = change.new_axis(axis);
  std::sort(changed.axes.begin(), changed.axes.end());
  return changed;
}

std::string_view Reduce::label() const { return name_of(kind); }

void ArgReduce::fields(Fields& field) {
  field("axis", axis);
  field("largest", largest);
  field("last_index", last_index);
  field("index_type", index_type);
}

Types ArgReduce::infer(Operands operands) const {
  TensorType result{index_type, expect_numbers_along(operands, axis).shape};
  expect_indices(result);
  require(result.shape[axis] > 0, "axis {} is empty", axis);
  result.shape[axis] = 1;
  return {result};
}

std::optional<ArgReduce> ArgReduce::follow(const AxisChange& change, Operands /*unused*/) const {
  return with_axis_changed(*this, change);
}

void TopK::fields(Fields& field) {
  field("axis", axis);
  field("k", k);
  field("largest", largest);
  field("index_type", index_type);
}

Types TopK::infer(Operands operands) const {
  TensorType values = expect_numbers_along(operands, axis);
  require(k >= 0 && k <= values.shape[axis], "k is {}, and axis {} has {} elements", k, axis, values.shape[axis]);
  values.shape[axis] = k;
  const TensorType indices{index_type, values.shape};
  expect_indices(indices);
  return {values, indices};
}

void CumSum::fields(Fields& field) {
  field("axis", axis);
  field("exclusive", exclusive);
  field("reverse", reverse);
}

Types CumSum::infer(Operands operands) const { return {expect_numbers_along(operands, axis)}; }

std::optional<CumSum> CumSum::follow(const AxisChange& change, Operands /*unused*/) const {
  return with_axis_changed(*this, change);
}

void Softmax::fields(Fields& field) {
  field("axis", axis);
  field("log", log);
}

Types Softmax::infer(Operands operands) const {
  expect_float32(operands);
  return {expect_numbers_along(operands, axis)};
}

// HTP has Softmax only over the last axis, so a change that would move it off that axis is refused.
std::optional<Softmax> Softmax::follow(const AxisChange& change, Operands /*unused*/) const {
  if (axis == change.old_rank() - 1 && !change.keeps_last_axis()) return std::nullopt;
  return with_axis_changed(*this, change);
}

}  // namespace npuc::ops
