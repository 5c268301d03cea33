#include "core/ir/ops/movement.h"

#include <algorithm>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/shuffle.h"
#include "tests/tuned/tester.h"

namespace npuc::kernels {
namespace {

struct Movement : Tuned {
  void check_kept(const Op& op, const Shape& shape) {
    for (const DataType dtype : {DataType::kFloat32, DataType::kUInt8, DataType::kInt16}) {
      const Tensor input = tensor(dtype, shape);
      check(op, {input}, op.infer({&input.type, 1})[0].encoded_as(input.type.encoding));
    }
  }
};

TEST_P(Movement, Transposes) {
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape = {pick(1, 2), pick(1, 5), pick(1, 20), pick(1, 40)};
    Ints permutation = identity_permutation(4);
    for (int64_t axis = 3; axis > 0; --axis) std::swap(permutation[axis], permutation[pick(0, axis)]);
    check_kept(ops::Transpose{permutation}, shape);
  }
  for (const int64_t planes : {2, 3, 4, 35}) {
    check_kept(ops::Transpose{{1, 0}}, {planes, 24000 / planes + 1});
    check_kept(ops::Transpose{{1, 0}}, {24000 / planes + 1, planes});
  }
}

TEST_P(Movement, SlicesPadsAndRepeats) {
  for (int trial = 0; trial < 20; ++trial) {
    const Shape shape = {pick(2, 4), pick(3, 9), pick(4, 40)};
    check_kept(ops::Slice{{1, shape[1] - 1, 1}, {1, -2, 1}, {shape[0] - 1, 2, pick(2, shape[2] - 1)}}, shape);
    check_kept(
        ops::Pad{{pick(0, 2), pick(0, 2), pick(0, 2)}, {pick(0, 1), pick(0, 2), pick(0, 2)}, {}, chance(2) ? 0 : 0.3F},
        shape);
    check_kept(ops::Tile{{pick(1, 2), pick(1, 3), pick(1, 2)}}, shape);
    check_kept(ops::Expand{{2, shape[0], 3, shape[2]}}, {shape[0], 1, chance(2) ? 1 : shape[2]});
  }
}

TEST_P(Movement, PadsFromTheInput) {
  using enum ops::Pad::Mode;
  for (int trial = 0; trial < 30; ++trial) {
    const Shape shape = {pick(3, 4), pick(3, 9), chance(3) ? 1 : pick(4, 40)};
    const auto amounts = [&] { return Ints{pick(0, 2), pick(0, 2), pick(0, shape[2] - 1)}; };
    check_kept(ops::Pad{amounts(), amounts(), std::array{kReflect, kEdge, kWrap}[trial % 3]}, shape);
  }
}

TEST_P(Movement, Gathers) {
  using enum DataType;
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape = {pick(1, 4), pick(1, 9), chance(2) ? 1 : pick(2, 40)};
    const ops::Gather op{pick(0, 2)};
    Ints picks(6);
    for (int64_t& index : picks) index = pick(-shape[op.axis], shape[op.axis] - 1);
    const Tensor indices = Tensor::from_integers({chance(2) ? kInt32 : kInt64, {2, 3}}, picks);
    const Tensor data = tensor(kActivationTypes[trial % 5], shape);
    check(op, {data, indices}, op.infer(Types{data.type.real(), indices.type})[0].encoded_as(data.type.encoding), 2);
    check(op, {data, indices}, kActivationTypes[pick(0, 4)], 2);
  }
  const Tensor table = filled({kInt8, {3, 37}, Encoding::per_axis(kInt8, {0.1F, 0.2F, 0.3F}, 0)});
  check(ops::Gather{}, {table, Tensor::of({2}, Ints{2, -3})}, kUInt16, 0);
  EXPECT_THROW(result_of(ops::Gather{}, {table, Tensor::of({1}, Ints{3})}, {kFloat32, {1, 37}}), Error);
}

TEST_P(Movement, Shuffles) {
  for (const int64_t groups : {2, 3, 4, 29}) check_kept(ops::ChannelShuffle{groups, true}, {2, 3, 5, 348});
  for (const bool depth_first : {false, true}) check_kept(ops::DepthToSpace{2, depth_first, true}, {2, 3, 5, 20});
  check_kept(ops::SpaceToDepth{3, true}, {2, 6, 9, 5});
}

TEST_P(Movement, NearestResizeIsACopyOnlyIfItRepeatsEachElement) {
  ops::Resize resize{.sizes = {1, 12, 15, 6}, .scales = {1, 4, 3, 1}, .channels_last = true};
  check_kept(resize, {1, 3, 5, 6});
  may_be_reference_ = true;
  using enum ops::Resize::Coordinates;
  for (const auto coordinates : {kAlignCorners, kAsymmetric, kTfHalfPixelForNn}) {
    resize.coordinates = coordinates;
    check_kept(resize, {1, 3, 5, 6});
  }
}

TEST_P(Movement, Interpolates) {
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape = {pick(1, 2), pick(1, 14), pick(1, 14), pick(1, 35)};
    ops::Resize resize{.sizes = shape,
                       .scales = {1, 1, 1, 1},
                       .mode = chance(3) ? ops::Interpolation::kCubic : ops::Interpolation::kLinear,
                       .coordinates = static_cast<ops::Resize::Coordinates>(pick(0, 4)),
                       .exclude_outside = chance(3),
                       .antialias = chance(3),
                       .channels_last = true};
    for (const size_t axis : {1, 2}) {
      if (!chance(5)) resize.sizes[axis] = pick(1, 30);
      resize.scales[axis] = static_cast<float>(resize.sizes[axis]) / static_cast<float>(shape[axis]);
    }
    check(resize, {tensor(kActivationTypes[trial % 5], shape)}, kActivationTypes[chance(4) ? pick(0, 4) : trial % 5]);
  }
}

TEST_P(Movement, RequantizesOnTheWay) {
  for (int trial = 0; trial < 40; ++trial) {
    const DataType dtype = kActivationTypes[trial % 5];
    const int64_t axis = pick(0, 2);
    std::vector<Tensor> parts;
    for (int part = 0; part < 3; ++part) {
      Shape shape = {3, trial == 0 ? 900 : 4, 21};
      shape[axis] = pick(2, 40);
      parts.push_back(tensor(chance(6) ? kActivationTypes[pick(0, 4)] : dtype, shape));
    }
    const Shape shape =
        ops::Concat{axis}.infer(Types{parts[0].type.real(), parts[1].type.real(), parts[2].type.real()})[0].shape;
    check(ops::Concat{axis}, parts, TensorType{parts[0].type.dtype, shape, parts[0].type.encoding}, 2);
    check(ops::Slice::along(parts[0].type.shape, 1, 1, 2), {parts[0]}, dtype);
    check(ops::Pad{{0, 1, 0}, {0, 2, 0}, {}, -0.4F}, {parts[0]}, dtype);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Movement, testing::ValuesIn(kInstructionSets), Tuned::name_of_set);

}  // namespace
}  // namespace npuc::kernels
