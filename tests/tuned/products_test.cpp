#include <cmath>

#include "core/ir/ops/weighted.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/simd/microkernels.h"
#include "tests/tuned/tester.h"

namespace npuc::kernels {
namespace {

using enum DataType;

// Makes random weighted ops for a tester.
struct Products : Tuned {
  bool has_quads() const { return microkernels_->gemms[static_cast<size_t>(Arithmetic::kQuads)].multiply != nullptr; }

  // Where quads are over twice as fast as pairs, Winograd's method has nothing to gain on bytes.
  bool gains_on_bytes() const {
    return !has_quads() || microkernels_->gemms[static_cast<size_t>(Arithmetic::kPairs)].step_cost == 1;
  }

  // Symmetric per channel, asymmetric, 4-bit or 16-bit.
  TensorType weight_type(DataType data, const Shape& shape, int64_t axis) {
    if (data == kFloat32) return {kFloat32, shape};
    if (chance(3)) return type_of(chance(3) ? kInt16 : kUInt8, shape);
    std::vector<float> scales(shape[axis]);
    for (float& scale : scales) scale = static_cast<float>(pick(64, 128)) / 8192;
    TensorType type{kInt8, shape, Encoding::per_axis(kInt8, scales, axis)};
    if (chance(6)) type.encoding->bits = 4;
    return type;
  }

  Tensor bias_for(const TensorType& data, const TensorType& weight, int64_t outputs) {
    if (!data.encoding) return tensor(kFloat32, {outputs});
    const std::vector<float>& scales = weight.encoding->scale;
    const int64_t largest = chance(8) ? std::numeric_limits<int32_t>::max() : 20000;
    std::vector<float> products(outputs);
    Ints values(outputs);
    for (int64_t i = 0; i < outputs; ++i) {
      products[i] = data.encoding->scale[0] * scales[i % scales.size()];
      values[i] = pick(-largest, largest);
    }
    values[0] = chance(2) ? largest : -largest;
    return Tensor::from_integers({kInt32, {outputs}, Encoding::per_axis(kInt32, products, 0)}, values);
  }

  void check_weighted(const Op& op, DataType dtype, const Shape& data, const Shape& weight) {
    std::vector inputs = {tensor(dtype, data),
                          filled(weight_type(dtype, weight, ops::weight_axes(op, std::ssize(weight)).output))};
    const int64_t outputs = op.infer(Types{inputs[0].type, inputs[1].type})[0].shape.back();
    if (!chance(4)) inputs.push_back(bias_for(inputs[0].type, inputs[1].type, outputs));
    const DataType output = dtype != kFloat32 && chance(5) ? kActivationTypes[pick(1, 4)] : dtype;
    check(chance(3) ? ops::with_clamp(op, {-0.5F, 6}) : op, inputs, output);
  }

  void check_convolution(DataType dtype, bool transposed, int64_t groups, int64_t group_inputs, int64_t group_outputs) {
    const int64_t rank = pick(1, 3);
    ops::Window window;
    Shape data = {pick(1, 2)};
    Shape weight;
    Ints output_padding;
    for (int64_t axis = 0; axis < rank; ++axis) {
      weight.push_back(pick(1, 5 - rank));
      window.strides.push_back(chance(2) ? 1 : pick(2, 3));
      window.dilations.push_back(chance(4) ? pick(2, 3) : 1);
      const int64_t extent = window.extent(axis, weight.back());
      const int64_t most_pad = chance(3) ? 0 : (transposed ? (extent - 1) / 2 : extent);
      window.pads_begin.push_back(pick(0, most_pad));
      window.pads_end.push_back(pick(0, most_pad));
      output_padding.push_back(pick(0, window.strides.back() - 1));
      data.push_back((transposed ? 1 : extent) + pick(0, 18 / rank / rank));
    }
    data.push_back(groups * group_inputs);
    weight.insert(weight.end(), {(transposed ? groups : 1) * group_inputs, (transposed ? 1 : groups) * group_outputs});
    check_weighted(transposed ? Op(ops::ConvTranspose{window, output_padding, groups, {}, true})
                              : Op(ops::Conv{window, groups, {}, true}),
                   dtype, data, weight);
  }
};

TEST_P(Products, Convolutions) {
  for (int trial = 0; trial < 200; ++trial) {
    check_convolution(kActivationTypes[trial % 5], trial % 3 == 0, chance(3) ? pick(2, 3) : 1, pick(1, 12),
                      pick(2, 40));
  }
  expect_covered({"gemm_f32", "gemm_q8", "gemm_q16", "gemm_wide_q8", "gemm_wide_q16", "gemm_planes_q16"});
  if (has_quads()) expect_covered({"gemm_quads"});
}

TEST_P(Products, DepthwiseConvolutions) {
  for (int trial = 0; trial < 150; ++trial) {
    check_convolution(kActivationTypes[trial % 5], trial % 4 == 0,
                      chance(8) ? pick(190, 270) : (chance(4) ? 32 : pick(2, 70)), 1, 1);
  }
  expect_covered({"depthwise_f32", "depthwise_q8", "depthwise_q16", "depthwise_wide", "depthwise_planes"});
  if (has_quads()) expect_covered({"depthwise_quads"});
}

TEST_P(Products, LongDepthwiseKernels) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t taps = pick(5, 17);
    const int64_t channels = pick(2, 70);
    const ops::Window window{{pick(1, 4)}, {pick(1, 3)}, {pick(0, taps)}, {pick(0, taps)}};
    check_weighted(ops::Conv{window, channels, {}, true}, kActivationTypes[trial % 5], {1, pick(52, 150), channels},
                   {taps, 1, channels});
  }
}

TEST_P(Products, FewOutputsAreFoldedWithTheirNeighbours) {
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t taps = pick(1, 7);
    const int64_t inputs = pick(1, 9);
    const ops::Window window{{1, pick(1, 2)}, {1, chance(4) ? 2 : 1}, {1, pick(0, taps - 1)}, {0, 0}};
    const int64_t width = 47 * window.strides[1] + window.extent(1, taps) - window.pads_begin[1];
    const Op op = ops::Conv{window, 1, {}, true};
    const Shape weight = {2, taps, inputs, pick(1, microkernels_->columns / 2)};
    check_weighted(op, kActivationTypes[trial % 5], {2, 3, width, inputs}, weight);
    if (trial % 5 != 0) continue;
    std::vector<float> values = tensor(kFloat32, {2, 3, width, inputs}).to_floats();
    for (const float special : {NAN, INFINITY}) values[pick(0, std::ssize(values) - 1)] = special;
    check(op, {Tensor::of({2, 3, width, inputs}, values), tensor(kFloat32, weight)}, kFloat32);
  }
  check_weighted(ops::FullyConnected{}, kUInt8, {600, 5}, {2, 5});
  expect_covered({"gemm_folded_f32", has_quads() ? "gemm_folded_quads" : "gemm_folded_q8"});
}

// Unsigned bytes with no clamp go from registers to the output, by a path for each shape of tile.
TEST_P(Products, EveryTileStoresPlainBytes) {
  for (int64_t outputs = 1; outputs <= 80; outputs += outputs % 8 == 0 ? 1 : 7) {
    const Tensor weight = filled({kInt8, {outputs, 300}, Encoding::per_tensor(kInt8, 0.01F, 0)});
    check(ops::FullyConnected{}, {tensor(kUInt8, {23, 300}), weight}, kUInt8);
    check(ops::MatMul{}, {tensor(kUInt8, {119, 20}), tensor(kUInt8, {20, outputs})}, kUInt8, 2);
  }
}

TEST_P(Products, Winograd) {
  const int64_t least = microkernels_->columns;
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t inputs = pick(least, 2 * least + 8) + (trial % 3 == 0 ? 0 : 2 * least);
    const int64_t most = trial % 2 == 0 ? 4 : 19;
    const ops::Window window{{1, 1}, {chance(5) ? 2 : 1, chance(5) ? 2 : 1}, {pick(1, 2), 1}, {1, pick(1, 2)}};
    const Op op = ops::Conv{window, 1, {}, true};
    const Shape data = {pick(1, 2), pick(3, most), pick(3, most), inputs};
    check_weighted(op, std::array{kFloat32, kUInt8, kInt8}[trial % 3], data,
                   {3, 3, inputs, pick(least, 2 * least + 8)});
  }
  const Op same = ops::Conv{{{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1, {}, true};
  check_weighted(same, kFloat32, {3, 2, 2, 40}, {3, 3, 40, 37});
  check_weighted(same, kFloat32, {1, 8, 12, 40}, {3, 3, 40, 37});
  for (const Shape& data : {Shape{3, 2, 2, 130}, Shape{1, 8, 12, 130}}) {
    check(same, {tensor(kUInt8, data), filled({kInt8, {3, 3, 130, 64}, Encoding::per_tensor(kInt8, 0.01F, 0)})},
          kUInt8);
  }
  expect_covered({"winograd2_f32", "winograd4_f32"});
  if (gains_on_bytes()) expect_covered({"winograd4_q8"});
  if (!has_quads()) expect_covered({"winograd2_q8"});
}

// The sums lie on both sides of the largest that F(4 x 4) can give back. The second data have the largest points.
TEST_P(Products, WinogradOfIntegersNeitherSaturatesNorOverflows) {
  const Op op = ops::Conv{ops::Window::plain(2), 1, {}, true};
  for (const int64_t inputs : {114, 115, 116, 240}) {
    const TensorType data{kUInt8, {1, 10, 10, inputs}, Encoding::per_tensor(kUInt8, 1, 0)};
    const TensorType weight{kInt8, {3, 3, inputs, 64}, Encoding::per_tensor(kInt8, 1, 0)};
    Ints stripes(data.elements());
    for (int64_t i = 0; i < data.elements(); ++i) stripes[i] = (i / inputs / 2 + i / inputs / 20) % 2 * 255;
    for (const Ints& values : {Ints(data.elements(), 255), stripes}) {
      const int64_t extreme = chance(2) ? 127 : -128;
      check(op, {Tensor::from_integers(data, values), Tensor::from_integers(weight, Ints(weight.elements(), extreme))},
            kUInt16);
    }
  }
  if (gains_on_bytes()) expect_covered({"winograd4_q8"});
}

// No result may feel a pixel outside its own window, whatever that holds.
TEST_P(Products, WinogradKeepsAnOutlierToItsWindows) {
  const Op op = ops::Conv{{{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1, {}, true};
  const Tensor weight = tensor(kFloat32, {3, 3, 32, 40});
  const TensorType type{kFloat32, {1, 11, 12, 40}};
  for (const float outlier : {NAN, INFINITY, -3e37F, 1e9F, 1e4F}) {
    std::vector<float> values = tensor(kFloat32, {1, 11, 12, 32}).to_floats();
    for (int i = 0; i < 3; ++i) values[pick(0, std::ssize(values) - 1)] = outlier;
    const std::vector inputs = {Tensor::of({1, 11, 12, 32}, values), weight};
    const std::vector<float> wanted = evaluate(op, inputs, {&type, 1})[0].to_floats();
    const std::vector<float> got = result_of(op, inputs, type).to_floats();
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const float size = *std::ranges::max_element(std::span(wanted).subspan(i / 40 * 40, 40));
      ASSERT_NEAR(got[i], wanted[i], 1e-5F * size) << outlier << " at " << i;
    }
  }
  expect_covered({"winograd4_f32"});
}

TEST_P(Products, FewRowsReadWeightsAsTheyAreStored) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t block = int64_t{8} << pick(0, 5);
    const int64_t blocks = pick(1, 1200 / block);
    const int64_t outputs = pick(1, 70);
    const DataType stored = chance(3) ? kUInt8 : kInt8;
    Encoding encoding{
        stored, 4, {}, std::vector<int32_t>(outputs * blocks, stored == kUInt8 ? 8 : 0), 1, block, BlockExpansion{}};
    const int64_t largest = chance(3) ? 255 : 16;
    for (int64_t output = 0; output < outputs; ++output) {
      const float scale = encoding.expansion->channel_scale.emplace_back(static_cast<float>(pick(64, 128)) / 8192);
      for (int64_t i = 0; i < blocks; ++i) {
        encoding.scale.push_back(scale *
                                 static_cast<float>(encoding.expansion->multiplier.emplace_back(pick(1, largest))));
      }
    }
    if (trial % 4 == 0) encoding = Encoding::per_tensor(kInt8, 0.01F, 0);
    const DataType dtype = kActivationTypes[pick(1, 4)];
    check(ops::FullyConnected{},
          {tensor(dtype, {chance(2) ? 1 : pick(2, 33), block * blocks}),
           filled({encoding.dtype, {outputs, block * blocks}, encoding})},
          dtype);
  }
  expect_covered({"gemm_wide_w8_q16", "gemm_wide_w4_q16", "gemm_w4"});
}

TEST_P(Products, ImagesOfManyTiles) {
  const ops::Window same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  for (const DataType dtype : {kFloat32, kUInt8, kUInt16}) {
    check_weighted(ops::Conv{same, 1, {}, true}, dtype, {1, 45, 67, 3}, {3, 3, 3, 20});
    check_weighted(ops::Conv{{{2}, {64}, {64}, {0}}, 1, {}, true}, dtype, {1, 2500, 8}, {2, 8, 9});
    check_weighted(ops::ConvTranspose{{{2, 2}, {1, 1}, {1, 0}, {0, 1}}, {0, 0}, 1, {}, true}, dtype, {1, 30, 31, 6},
                   {3, 2, 6, 5});
  }
  check_weighted(ops::Conv{same, 48, {}, true}, kUInt8, {1, 33, 41, 48}, {3, 3, 1, 48});
}

TEST_P(Products, FullyConnected) {
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t depth = chance(5) ? pick(500, 1500) : pick(1, 40);
    check_weighted(ops::FullyConnected{}, kActivationTypes[trial % 5], {pick(1, 2), pick(1, 9), depth},
                   {pick(1, 70), depth});
  }
}

TEST_P(Products, SkipsTapsThatAreAllZero) {
  const TensorType type{kUInt8, {5, 4, 3}, Encoding::per_tensor(kUInt8, 0.01F, 99)};
  for (const int64_t period : {2, 5, 6}) {
    Ints weights = filled(type).to_integers();
    for (int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = (i / 12 + 1) % period == 0 ? weights[i] : 99;
    const std::vector inputs = {tensor(kUInt16, {1, 9, 4}), Tensor::from_integers(type, weights)};
    check(ops::ConvTranspose{{{2}, {1}, {1}, {0}}, {0}, 1, {}, true}, inputs, kUInt16);
    check(ops::Conv{{{1}, {1}, {0}, {2}}, 1, {}, true}, inputs, kUInt16);
  }
}

// Every product has the same sign and the largest size, on both sides of the depth at which int32 overflows.
TEST_P(Products, SumsNeitherSaturateNorOverflow) {
  const auto extreme = [](DataType dtype, const Shape& shape, bool positive) {
    Encoding encoding = Encoding::per_tensor(dtype, 1, 0);
    if (!is_signed_integer(dtype) && !positive) encoding.zero_point = {static_cast<int32_t>(encoding.max())};
    return Tensor::from_integers({dtype, shape, encoding},
                                 Ints(element_count(shape), positive ? encoding.max() : encoding.min()));
  };
  for (const DataType data : {kUInt8, kUInt16}) {
    for (const DataType weight : {kInt8, kUInt8, kInt16, kUInt16}) {
      for (const int64_t depth : {2, 128, 129, 256, 257, 259, 1030, 33026, 66400}) {
        const bool positive = chance(2);
        const std::vector inputs = {extreme(data, {1, depth}, positive), extreme(weight, {2, depth}, chance(2))};
        check(ops::FullyConnected{}, inputs, kUInt16);
        if (depth < 2000) check(ops::MatMul{.transpose_b = true}, inputs, kUInt16, 2);
        if (depth < 2000) check(ops::MatMul{}, {inputs[0], extreme(weight, {depth, 2}, chance(2))}, kUInt16, 2);
      }
    }
  }
}

TEST_P(Products, BlockScaledWeights) {
  Encoding lpbq{kInt8, 4, {}, std::vector<int32_t>(6), 1, 8, BlockExpansion{0, {0.5F, 0.25F}, {1, 16, 7, 255, 2, 9}}};
  for (size_t block = 0; block < 6; ++block) {
    lpbq.scale.push_back(lpbq.expansion->channel_scale[block / 3] *
                         static_cast<float>(lpbq.expansion->multiplier[block]));
  }
  for (const DataType dtype : {kUInt8, kUInt16})
    check(ops::FullyConnected{}, {tensor(dtype, {3, 24}), filled({kInt8, {2, 24}, lpbq})}, dtype);
}

TEST_P(Products, MatMul) {
  for (int trial = 0; trial < 150; ++trial) {
    const ops::MatMul op{chance(3), chance(2)};
    const int64_t rows = chance(15) ? 150 : pick(1, 20);
    const int64_t depth = chance(8) ? pick(250, 300) : pick(1, 35);
    const int64_t columns = pick(1, 50);
    const Shape a = {pick(1, 2), 1, op.transpose_a ? depth : rows, op.transpose_a ? rows : depth};
    const Shape b = {pick(1, 2), op.transpose_b ? columns : depth, op.transpose_b ? depth : columns};
    const DataType dtype = kActivationTypes[trial % 5];
    const DataType other = dtype == kFloat32 ? dtype : kActivationTypes[pick(1, 4)];
    check(op, {tensor(dtype, a), tensor(other, b)}, dtype, chance(4) ? 1 : 2);
  }
  expect_covered({"matmul_f32", has_quads() ? "matmul_quads" : "matmul_q8", "matmul_wide_q16", "matmul_planes_q16",
                  "matmul_rows_q16", "gemm"});
}

INSTANTIATE_TEST_SUITE_P(Kernels, Products, testing::ValuesIn(kInstructionSets), Tuned::name_of_set);

}  // namespace
}  // namespace npuc::kernels
