#include "core/ir/ops/pool.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "tests/target/trial.h"

namespace npuc::trials {
namespace {

using Kind = ops::Pool::Kind;

ops::Window window(int64_t rank, int64_t stride = 1, int64_t dilation = 1, int64_t pad = 0) {
  return {Ints(rank, stride), Ints(rank, dilation), Ints(rank, pad), Ints(rank, pad)};
}

ops::Window volume(const Ints& strides, const Ints& pads) { return {strides, Ints(3, 1), pads, pads}; }

Shape with_spatial(Shape leading, int64_t rank, int64_t size) {
  leading.insert(leading.end(), rank, size);
  return leading;
}

Operand image(int64_t rank) { return u8(with_spatial({1, 4}, rank, 8)); }

Trial conv(const ops::Window& slide, int64_t groups = 1, Operand (*type)(Shape) = u8) {
  return {
      ops::Conv{slide, groups},
      {type(with_spatial({1, 4}, slide.rank(), 8)), constant(type(with_spatial({4, 4 / groups}, slide.rank(), 2)))}};
}

Trial one_tap(std::string_view target) {
  return {ops::Conv{window(2), 4}, {image(2), constant(u8({4, 1, 1, 1}))}, target};
}

Trial depthwise_at_16_bits(const Encoding& weight, int64_t taps) {
  return {ops::Conv{window(2), 2}, {u16({1, 2, 8, 8}), constant(quantized(weight, {2, 1, 1, taps}))}};
}

Trial transposed(const ops::Window& slide, int64_t output_padding = 0, int64_t groups = 1,
                 const Encoding& weight = symmetric(DataType::kInt8)) {
  return {ops::ConvTranspose{slide, Ints(slide.rank(), output_padding), groups},
          {image(slide.rank()), constant(quantized(weight, with_spatial({4, 2}, slide.rank(), 3)))}};
}

Trial pool(ops::Pool op) {
  if (op.kernel.empty()) op.kernel = Shape(op.window.rank(), 3);
  return {op, {image(op.window.rank())}};
}

Trial grid_sample(ops::Interpolation mode, Operand (*type)(Shape)) {
  return {ops::GridSample{mode}, {type({1, 4, 8, 8}), type({1, 3, 3, 2})}};
}

Trial roi_align(int64_t sampling_ratio, bool maximum, Operand (*type)(Shape) = f32) {
  return {ops::RoiAlign{.sampling_ratio = sampling_ratio, .maximum = maximum},
          {type({1, 4, 8, 8}), type({2, 4}), plain(DataType::kInt64, {2})}};
}

}  // namespace

std::vector<Limit> spatial_limits() {
  using enum ops::Interpolation;
  const Encoding per_axis = Encoding::per_axis(DataType::kInt8, {1, 2}, 1);
  return {
      {"spatial-axes", conv(window(2)), conv(window(1)), "one"},
      {"spatial-axes", pool({.window = window(2)}), pool({.window = window(1)}), "one"},
      {"rank", pool({.kind = Kind::kAverage, .window = window(3)}), pool({.window = window(3)}), "MaxPool stops at 4"},
      {"conv3d-dilation", conv(window(2, 1, 2)), conv(window(3, 1, 2)), "[2,2,2]"},
      {"depthwise-dilation", conv(window(2, 1, 2), 4), conv(window(2, 2, 2), 4), "[2,2]"},
      {"depthwise-dilation", conv(window(2, 2, 2), 2), conv(window(2, 2, 2), 4, f32), "[2,2]"},
      {"depthwise-dilation", conv(window(2, 2, 2), 1, u16), conv(window(2, 2, 2), 2, u16), "[2,2]"},
      {"depthwise-taps", one_tap("v73"), one_tap("v68"), "one tap"},
      {"depthwise-taps", depthwise_at_16_bits(symmetric(DataType::kInt8), 2),
       depthwise_at_16_bits(symmetric(DataType::kInt8), 1), "one tap at 16 bits"},
      {"depthwise-taps", depthwise_at_16_bits(symmetric(DataType::kInt16), 2),
       depthwise_at_16_bits(symmetric(DataType::kInt16), 1), "one tap at 16 bits"},
      {"conv-padding", conv(window(2, 1, 1, 1), 1, f32), conv(window(2, 1, 1, 2), 1, f32), "a pad of 2"},
      {"transposed-dilation", transposed(window(2)), transposed(window(2, 1, 2)), "[2,2]"},
      {"transposed-output-padding", transposed(window(2, 2, 1, 1), 1), transposed(window(2, 2), 1), "pads [0,0]"},
      {"transposed-groups", transposed(window(2), 0, 2), transposed(window(2), 0, 2, per_axis), "per-axis"},
      {"transposed-groups", transposed(window(3), 0, 1, per_axis), transposed(window(3), 0, 2), "3-D"},
      {"transposed-3d", transposed(volume({1, 2, 2}, {0, 0, 0})), transposed(volume({1, 2, 1}, {0, 0, 0})),
       "strides [1,2,1]"},
      {"transposed-3d", transposed(volume({1, 1, 1}, {1, 1, 0})), transposed(volume({1, 1, 1}, {0, 1, 1})),
       "pads [0,1,1]"},
      {"pool-dilation", pool({.window = window(2, 2)}), pool({.window = window(2, 1, 2)}), "dilations [2,2]"},
      {"pool-indices", pool({.window = window(2)}),
       pool({.window = window(2), .indices = ops::Pool::Indices::kRowMajor}), "Indices"},
      {"pool-padding", pool({.kind = Kind::kAverage, .window = window(2, 2, 1, 1)}),
       pool({.kind = Kind::kAverage, .window = window(2, 3, 1, 1)}), "stride 3"},
      {"pool-padding", pool({.kind = Kind::kAverage, .window = window(2, 1, 1, 2), .count_include_pad = true}),
       pool({.kind = Kind::kAverage, .window = window(2, 1, 1, 2)}), "pads of 2 and 2"},
      {"pool-power", pool({.kind = Kind::kLp, .window = window(2)}),
       pool({.kind = Kind::kLp, .window = window(2), .p = 3}), "p = 3"},
      {"grid-sample-mode", grid_sample(kNearest, f32), grid_sample(kCubic, u8), "cubic"},
      {"roi-align-mode", roi_align(2, false), roi_align(2, true), "max"},
      {"roi-align-mode", roi_align(0, false), roi_align(0, false, u8), "sampling_ratio 0"},
  };
}

}  // namespace npuc::trials
