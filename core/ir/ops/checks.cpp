#include "core/ir/ops/checks.h"

namespace npuc::ops {

void expect_count(Operands operands, size_t least, size_t most) {
  if (operands.size() >= least && operands.size() <= most) return;
  fail("it has {} inputs and needs {} {}", operands.size(), operands.size() < least ? "at least" : "at most",
       operands.size() < least ? least : most);
}

void expect_rank(const TensorType& type, int64_t least, int64_t most, std::string_view what) {
  if (type.rank() >= least && type.rank() <= most) return;
  fail("{} has shape {} and needs rank {}", what, to_string(type.shape),
       least == most ? std::to_string(least) : fmt::format("{} to {}", least, most));
}

void expect_shape(const TensorType& type, const Shape& shape, std::string_view what) {
  if (type.shape != shape) fail("{} has shape {} and needs {}", what, to_string(type.shape), to_string(shape));
}

void expect_axis(int64_t axis, const TensorType& type) {
  require(axis >= 0 && axis < type.rank(), "axis {} is outside a tensor of rank {}", axis, type.rank());
}

void expect_dtype(const TensorType& type, DataType dtype) {
  require(type.dtype == dtype, "an input is {} and must be {}", name_of(type.dtype), name_of(dtype));
}

void expect_same_dtype(Operands operands) {
  for (const TensorType& type : operands) expect_dtype(type, operands[0].dtype);
}

void expect_float32(Operands operands) {
  for (const TensorType& type : operands) expect_dtype(type, DataType::kFloat32);
}

void expect_number(const TensorType& type) {
  require(type.dtype != DataType::kBool && type.dtype != DataType::kFloat16, "it does not take {}",
          name_of(type.dtype));
}

void expect_indices(const TensorType& type) {
  require(type.dtype == DataType::kInt32 || type.dtype == DataType::kInt64, "indices are {} and must be int32 or int64",
          name_of(type.dtype));
}

void expect_list(const Ints& values, int64_t length, int64_t least, std::string_view what) {
  if (std::ssize(values) != length) fail("{} is {} and needs {} entries", what, to_string(values), length);
  for (const int64_t value : values) {
    if (value < least || value > kMaxElements) fail("{} is {}, and {} is out of range", what, to_string(values), value);
  }
}

Image Image::of(const TensorType& type, bool channels_last) {
  expect_rank(type, 2, kMaxRank);
  const Shape& shape = type.shape;
  if (channels_last) return {shape[0], shape.back(), Shape(shape.begin() + 1, shape.end() - 1)};
  return {shape[0], shape[1], Shape(shape.begin() + 2, shape.end())};
}

Shape Image::shape(bool channels_last) const {
  Shape result = {batch};
  result.insert(result.end(), spatial.begin(), spatial.end());
  result.insert(channels_last ? result.end() : result.begin() + 1, channels);
  return result;
}

}  // namespace npuc::ops
