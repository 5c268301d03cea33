#include <cmath>

#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "tests/tuned/tester.h"

namespace npuc::kernels {
namespace {

using enum DataType;

TEST_P(Tuned, Pools) {
  may_be_reference_ = true;  // For a dilated window that steps over the whole image.
  for (int trial = 0; trial < 200; ++trial) {
    ops::Pool pool{.kind = chance(2) ? ops::Pool::Kind::kMax : ops::Pool::Kind::kAverage,
                   .ceil_mode = chance(2),
                   .count_include_pad = chance(2),
                   .channels_last = true};
    Shape shape = {pick(1, 2)};
    for (int64_t axis = 0, rank = pick(1, 3); axis < rank; ++axis) {
      pool.kernel.push_back(pick(1, 3));
      pool.window.strides.push_back(pick(1, 3));
      pool.window.dilations.push_back(chance(4) ? 2 : 1);
      const int64_t extent = pool.window.extent(axis, pool.kernel.back());
      pool.window.pads_begin.push_back(pick(0, extent - 1));
      pool.window.pads_end.push_back(pick(0, extent - 1));
      shape.push_back(extent + pick(0, 12 / rank));
    }
    shape.push_back(pick(1, 45));
    const Tensor input = tensor(kActivationTypes[trial % 5], shape);
    check(pool, {input}, input.type.dtype);
    check(pool, {input}, Op(pool).infer({&input.type, 1})[0].encoded_as(input.type.encoding));
  }
  const ops::Pool pairs{.kernel = {2}, .window = ops::Window::plain(1), .channels_last = true};
  check(pairs, {Tensor::of({1, 5, 1}, std::vector{1.0F, NAN, -INFINITY, -INFINITY, 2.0F})}, kFloat32);
  expect_covered({"pool_f32", "pool_q8", "pool_q16"});
}

TEST_P(Tuned, ReducesOverMiddleAxes) {
  using enum ops::Reduce::Kind;
  for (const DataType dtype : kActivationTypes) {
    for (const auto kind : {kMean, kSum, kMax}) {
      check(ops::Reduce{kind, {1, 2}}, {tensor(dtype, {pick(1, 2), pick(1, 30), pick(1, 30), pick(2, 100)})}, dtype);
    }
  }
  may_be_reference_ = true;
  for (const int64_t count : {32767, 32769, 70000}) {
    const TensorType type{kUInt16, {count, 2}, Encoding::per_tensor(kUInt16, 1, 0)};
    check(ops::Reduce{kMean, {0}}, {Tensor::from_integers(type, Ints(2 * count, 65535))}, kUInt16);
  }
}

TEST_P(Tuned, ReducesOverLastAxes) {
  using enum ops::Reduce::Kind;
  for (const DataType dtype : kActivationTypes) {
    for (const auto kind : {kMean, kSum, kMax, kMin, kSumSquare, kL2}) {
      if (dtype != kFloat32 && (kind == kSumSquare || kind == kL2)) continue;
      check(ops::Reduce{kind, {1, 2}}, {tensor(dtype, {pick(1, 3), pick(1, 3), pick(1, 2500), 1})}, dtype);
      check(ops::Reduce{kind, {1}}, {tensor(dtype, {pick(1, 900), pick(1, 20)})}, dtype);
    }
  }
  std::vector<float> values(80, 1);
  values[3] = NAN;
  values[70] = -INFINITY;
  for (const auto kind : {kSum, kMax, kMin}) check(ops::Reduce{kind, {1}}, {Tensor::of({2, 40}, values)}, kFloat32);
}

TEST_P(Tuned, Softmax) {
  for (int trial = 0; trial < 60; ++trial) {
    Tensor input = tensor(kActivationTypes[trial % 5], {pick(1, 9), chance(5) ? 1100 : pick(1, 70), 1});
    if (input.type.encoding && chance(2)) input.type.encoding->scale[0] *= 37;
    check(ops::Softmax{1}, {input}, input.type.dtype);
  }
  for (const int64_t length : {32, 33, 500, 1030, 2048})
    check(ops::Softmax{1}, {tensor(chance(2) ? kUInt8 : kInt8, {3, length})}, kUInt8);
  const TensorType level{kUInt8, {5000}, Encoding::per_tensor(kUInt8, 1, 0)};
  check(ops::Softmax{0}, {Tensor::from_integers(level, Ints(5000, 7))}, kUInt16);
  for (const float special : {NAN, INFINITY, -INFINITY, 1e30F}) {
    std::vector<float> values = tensor(kFloat32, {3, 150}).to_floats();
    values[7] = values[299] = special;
    check(ops::Softmax{1}, {Tensor::of({3, 150}, values)}, kFloat32);
  }
  check(ops::Softmax{1}, {Tensor::of({3, 2}, std::vector{1.0F, -INFINITY, 1.0F, NAN, 1e30F, 1e30F})}, kFloat32);
}

TEST_P(Tuned, LayerNorm) {
  for (int trial = 0; trial < 60; ++trial) {
    const DataType dtype = kActivationTypes[trial % 5];
    const Shape shape = {pick(1, 9), pick(1, 3), chance(5) ? 1100 : pick(1, 70)};
    std::vector inputs = {tensor(dtype, shape), tensor(chance(2) ? dtype : kUInt8, {shape[2]})};
    if (chance(2)) inputs.push_back(tensor(dtype, {chance(4) ? 1 : shape[2]}));
    check(ops::LayerNorm{pick(1, 2), 1e-5F, chance(3)}, inputs, dtype);
  }
  const TensorType brightest{kUInt8, {9000}, Encoding::per_tensor(kUInt8, 1, 0)};
  check(ops::LayerNorm{0, 1e-5F, true}, {Tensor::from_integers(brightest, Ints(9000, 255)), tensor(kUInt8, {9000})},
        kUInt16);
  check(ops::LayerNorm{0}, {Tensor::of({3}, std::vector{1e6F, 1e6F + 1, 1e6F + 1}), tensor(kFloat32, {3})}, kFloat32);
}

TEST_P(Tuned, GroupNorm) {
  for (int trial = 0; trial < 40; ++trial) {
    const DataType dtype = kActivationTypes[trial % 5];
    const int64_t groups = pick(1, 24);
    const int64_t channels = groups * (chance(2) ? 1 : pick(2, 7));
    check(ops::GroupNorm{groups, 1e-3F, true},
          {tensor(dtype, {pick(1, 2), pick(1, 12), pick(2, 12), channels}), tensor(dtype, {channels}),
           tensor(kFloat32, {channels})},
          dtype);
  }
  const Tensor far_from_zero = Tensor::of({1, 3, 1}, std::vector{1e6F, 1e6F + 1, 1e6F + 1});
  check(ops::GroupNorm{1, 1e-5F, true}, {far_from_zero, tensor(kFloat32, {1}), tensor(kFloat32, {1})}, kFloat32);
}

TEST_P(Tuned, ArgMaxAndArgMin) {
  const Tensor special = Tensor::of(
      {3, 4}, std::vector{1.0F, NAN, -NAN, INFINITY, -0.0F, 0.0F, -0.0F, 0.0F, -2.0F, -INFINITY, -1.0F, -1.0F});
  for (int trial = 0; trial < 40; ++trial) {
    const ops::ArgReduce op{pick(0, 1), trial % 2 == 0, trial % 4 < 2, chance(2) ? kInt32 : kInt64};
    for (const Tensor& input :
         {tensor(kActivationTypes[trial % 5], {pick(1, 40), pick(1, 40), pick(1, 30)}), special}) {
      check(op, {input}, Op(op).infer({&input.type, 1})[0]);
    }
  }
}

}  // namespace
}  // namespace npuc::kernels
