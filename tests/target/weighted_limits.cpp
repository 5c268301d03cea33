#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/weighted.h"
#include "tests/target/trial.h"

namespace npuc::trials {
namespace {

using enum DataType;

Operand weight(const Encoding& encoding, int64_t rank = 2) { return constant(quantized(encoding, Shape(rank, 2))); }

Encoding per_axis(int64_t axis, int32_t zero_point = 0) {
  Encoding encoding = Encoding::per_axis(kInt8, {1, 2}, axis);
  encoding.zero_point = {0, zero_point};
  return encoding;
}

// Two channels, each with one block of this size along the axis.
Operand blocks(int64_t axis, int64_t size = 8, const Shape& kernel = {}) {
  Shape shape = axis == 0 ? Shape{size, 2} : Shape{2, size};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  Encoding encoding = Encoding::per_axis(kInt8, std::vector<float>(2 * element_count(kernel), 1), axis);
  encoding.block_size = size;
  return constant(quantized(encoding, shape));
}

}  // namespace

std::vector<Limit> weighted_limits() {
  const ops::FullyConnected linear;
  const ops::Conv conv2d{ops::Window::plain(2)};
  const ops::Conv conv3d{ops::Window::plain(3)};
  const ops::ConvTranspose transposed{ops::Window::plain(2), {0, 0}};
  const ops::LayerNorm norm{.axis = 1};
  const ops::Binary prelu{ops::Binary::Kind::kPrelu};
  const Shape matrix(2, 2);
  const Shape image(4, 2);
  const Shape volume(5, 2);
  const Encoding int4 = symmetric(kInt8, 4);
  const Encoding int8 = symmetric(kInt8);
  const Encoding int16 = symmetric(kInt16);
  const Operand bias = quantized(symmetric(kInt32), {2});
  const Operand column = constant(quantized(int8, {2, 1}));
  Operand short_block = blocks(1);
  short_block.type.shape[1] = 7;
  return {
      {"weight-axis",
       {linear, {u8(matrix), weight(per_axis(0))}},
       {linear, {u8(matrix), weight(per_axis(1))}},
       "axis 1"},
      {"weight-axis",
       {transposed, {u8(image), weight(per_axis(1), 4)}},
       {transposed, {u8(image), weight(per_axis(0), 4)}},
       "axis 0"},
      {"weight-symmetry",
       {linear, {u8(matrix), weight(Encoding::per_tensor(kInt8, 1, 5))}},
       {linear, {u8(matrix), weight(per_axis(0, 5))}},
       "zero point"},
      {"weight-16-bit", {linear, {u16(matrix), weight(int16)}}, {linear, {u16(matrix), weight(int16)}, "v69"}, "v69"},
      {"weight-16-bit",
       {ops::MatMul{}, {u16(matrix), u8(matrix)}, "v68"},
       {ops::MatMul{}, {u16(matrix), u16(matrix)}, "v68"},
       "v68"},
      {"weight-16-bit",
       {linear, {u8(matrix), weight(int8)}},
       {linear, {u8(matrix), weight(int16)}},
       "8-bit activations"},
      {"weight-16-bit", {conv2d, {u16(image), weight(int16, 4)}}, {conv3d, {u16(volume), weight(int16, 5)}}, "three"},
      {"weight-4-bit", {conv2d, {u8(image), weight(int4, 4)}}, {conv3d, {u8(volume), weight(int4, 5)}}, "4 bits"},
      {"weight-blocks", {linear, {u16({2, 8}), blocks(1)}, "v69"}, {linear, {u16({2, 8}), blocks(1)}, "v68"}, "v68"},
      {"weight-blocks", {linear, {u16({2, 8}), blocks(1)}}, {linear, {u16({2, 8}), blocks(1)}, "SM8635"}, "fp16"},
      {"weight-blocks", {linear, {u16({2, 8}), blocks(1)}}, {linear, {u8({2, 8}), blocks(1)}}, "8-bit"},
      {"weight-blocks", {linear, {u16({2, 8}), blocks(1)}}, {linear, {u16(matrix), blocks(0)}}, "0"},
      {"weight-blocks", {linear, {u16({2, 24}), blocks(1, 24)}}, {linear, {u16({2, 4}), blocks(1, 4)}}, "blocks of 4"},
      {"weight-blocks",
       {conv2d, {u16({1, 8, 2, 2}), blocks(1, 8, {1, 1})}},
       {conv2d, {u16({1, 8, 2, 2}), blocks(1, 8, {1, 2})}},
       "kernel of [1,2]"},
      {"weight-blocks", {linear, {u16({2, 8}), blocks(1)}}, {linear, {u16({2, 7}), short_block}}, "over 7 channels"},
      {"linear-input", {linear, {u8({2, 1}), column}}, {linear, {u8({1, 1}), column}}, "one"},
      {"bias-constant",
       {linear, {u8(matrix), weight(int8), constant(bias)}},
       {linear, {u8(matrix), weight(int8), u8({2})}},
       "run time"},
      {"matmul-constant",
       {ops::MatMul{}, {constant(u8(matrix)), u16(matrix)}, "v73", symmetric(kUInt16)},
       {ops::MatMul{}, {constant(u16(matrix)), u16(matrix)}},
       "uint16"},
      {"matmul-rank",
       {ops::MatMul{}, {u8({2, 3, 2, 2, 2}), u8({2, 1, 2, 2, 2})}},
       {ops::MatMul{}, {u8({2, 3, 2, 2, 2}), u8({1, 3, 2, 2, 2})}},
       "1,3,2,2,2"},
      {"norm-scale", {norm, {u8(matrix), constant(u8({2}))}}, {norm, {u8(matrix), weight(int8, 1)}}, "int8"},
      {"norm-scale", {norm, {u16(matrix), weight(int16, 1)}}, {norm, {u16(matrix), weight(int16, 1)}, "v69"}, "v69"},
      {"prelu-slope", {prelu, {u16(matrix), constant(u16({2}))}}, {prelu, {u16(matrix), constant(u16({2, 1}))}}, "2,1"},
  };
}

}  // namespace npuc::trials
