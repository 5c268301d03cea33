#pragma once

#include <initializer_list>

#include "core/ir/op.h"

// Checks that the ops' infer() functions share. Each fails with what was found and what was expected.
namespace npuc::ops {

void expect_count(Operands operands, size_t least, size_t most);
inline void expect_count(Operands operands, size_t count) { expect_count(operands, count, count); }

void expect_rank(const TensorType& type, int64_t least, int64_t most, std::string_view what = "the input");
void expect_shape(const TensorType& type, const Shape& shape, std::string_view what);
void expect_axis(int64_t axis, const TensorType& type);

void expect_dtype(const TensorType& type, DataType dtype);
void expect_same_dtype(Operands operands);
void expect_float32(Operands operands);
void expect_number(const TensorType& type);   // Anything but bool and float16.
void expect_indices(const TensorType& type);  // int32 or int64

// A list of this length, whose entries are from `least` to the most elements that a tensor may have.
void expect_list(const Ints& values, int64_t length, int64_t least, std::string_view what);

// The operand of a layout-bound op, taken apart.
struct Image {
  int64_t batch;
  int64_t channels;
  Shape spatial;

  static Image of(const TensorType& type, bool channels_last);
  Shape shape(bool channels_last) const;
};

}  // namespace npuc::ops
