#include "core/ir/ops/weighted.h"
#include "runtime/kernels/simd/microkernels.h"
#include "tests/tuned/tester.h"

namespace npuc::kernels {
namespace {

using enum DataType;

// Makes random weighted ops for a tester.
struct Products : Tuned {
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
  if (microkernels_->gemm[static_cast<size_t>(Arithmetic::kQuads)] != nullptr) expect_covered({"gemm_quads"});
}

TEST_P(Products, DepthwiseConvolutions) {
  for (int trial = 0; trial < 150; ++trial) {
    check_convolution(kActivationTypes[trial % 5], trial % 4 == 0,
                      chance(8) ? pick(190, 270) : (chance(4) ? 32 : pick(2, 70)), 1, 1);
  }
  expect_covered({"depthwise_f32", "depthwise_q8", "depthwise_q16", "depthwise_wide", "depthwise_planes"});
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
  expect_covered({"matmul_f32", "matmul_q8", "matmul_wide_q16", "matmul_planes_q16", "gemm"});
}

INSTANTIATE_TEST_SUITE_P(Kernels, Products, testing::ValuesIn(kInstructionSets), Tuned::name_of_set);

}  // namespace
}  // namespace npuc::kernels
