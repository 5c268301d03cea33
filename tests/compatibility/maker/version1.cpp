// The samples of format version 1. Their files never change: what is added to the format gets a new sample.
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/shuffle.h"
#include "core/ir/ops/weighted.h"
#include "tests/compatibility/maker/sampler.h"

namespace npuc::compatibility {
namespace {

using namespace ops;
using enum DataType;

template <class Enum>
std::vector<Enum> every() {
  std::vector<Enum> values(enum_names(Enum{}).size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}

const Window kUneven{.strides = {2, 1}, .dilations = {1, 2}, .pads_begin = {1, 0}, .pads_end = {0, 1}};

Sampler elementwise() {
  Sampler s;
  const ValueId x = s.input("x", {2, 6});
  const ValueId y = s.input("y", {6});
  const ValueId mask = s.input("mask", {2, 6}, kBool);
  const ValueId limits = s.constant(Tensor::of({4}, std::vector{1.0F, Bounds::kInfinity, -Bounds::kInfinity, NAN}));
  for (const Unary::Kind kind : every<Unary::Kind>()) {
    s.show(Unary{kind, 0.3F, 0.6F}, {kind == Unary::Kind::kNot ? mask : (kind > Unary::Kind::kNot ? limits : x)});
  }
  const ValueId rounded = s.show(Unary{Unary::Kind::kRound}, {x});
  const ValueId whole = s.show(Unary{Unary::Kind::kCeil}, {y});
  const ValueId other_mask = s.random({kBool, {6}});
  for (const Binary::Kind kind : every<Binary::Kind>()) {
    const Binary op{kind};
    s.show(op, op.is_logical() ? std::vector{mask, other_mask}
                               : (op.is_comparison() ? std::vector{rounded, whole} : std::vector{x, y}));
  }
  s.show(Clamp{{-0.5F, 1}}, {x});
  s.show(Select{}, {mask, x, y});

  s.move_to_cpu();
  const ValueId counts = s.input("counts", {5}, kInt64);
  for (const DataType dtype : every<DataType>()) {
    s.show(Cast{dtype}, {counts});
    s.show(Cast{kFloat32}, {s.random({dtype, {3}})});
  }
  s.show(Cast{kInt32, true}, {counts});
  const ValueId scale = s.constant(Tensor::of({}, std::vector{0.2F}));
  const ValueId zero = s.constant(Tensor::of({}, std::vector<uint8_t>{7}));
  s.show(DequantizeLinear{}, {s.show(QuantizeLinear{4}, {x, scale, zero}), scale, zero});
  s.show(DynamicQuantizeLinear{}, {x});
  return s;
}

Sampler movement() {
  Sampler s;
  const ValueId x = s.input("x", {2, 3, 4});
  s.show(Reshape{{4, 6}}, {x});
  s.show(Transpose{{2, 0, 1}}, {x});
  s.show(Concat{1}, {x, s.random({2, 1, 4})});
  s.show(Slice{{1, 2, 0}, {1, -1, 2}, {1, 2, 2}}, {x});
  for (const Pad::Mode mode : every<Pad::Mode>()) s.show(Pad{{0, 0, 2}, {0, 1, 0}, mode, 0.5F}, {x});
  s.show(Tile{{1, 2, 1}}, {x});
  s.show(Expand{{2, 2, 3, 4}}, {x});
  s.show(Trilu{false, 1}, {x});

  const ValueId picks = s.indices({2, 2, 1}, {2, 0, -1, -1});
  s.show(Gather{1}, {x, s.indices({2}, {-1, 0})});
  s.show(GatherElements{1}, {x, picks});
  s.show(GatherNd{1}, {x, picks});
  for (const ScatterReduction reduction : every<ScatterReduction>()) {
    s.show(ScatterElements{1, reduction}, {x, picks, s.random({2, 2, 1})});
    s.show(ScatterNd{reduction}, {x, s.indices({2, 2}, {1, 0, 0, 2}), s.random({2, 4})});
  }
  s.show(OneHot{1, 3}, {picks, s.random({2})});

  const ValueId image = s.input("image", {1, 2, 2, 8});
  for (const bool depth_first : {false, true}) s.show(DepthToSpace{2, depth_first, true}, {image});
  s.show(SpaceToDepth{2, true}, {image});
  s.show(ChannelShuffle{2, true}, {image});
  return s;
}

Sampler reductions() {
  Sampler s;
  const ValueId x = s.input("x", {1, 4, 5, 4});
  const ValueId sizes = s.show(Unary{Unary::Kind::kAbs}, {x});
  for (const Reduce::Kind kind : every<Reduce::Kind>()) {
    s.show(Reduce{kind, {1, 3}}, {kind == Reduce::Kind::kLogSum ? sizes : x});
  }
  const ValueId ties = s.show(Unary{Unary::Kind::kRound}, {x});
  s.show(ArgReduce{2}, {ties});
  s.show(ArgReduce{2, false, true, kInt32}, {ties});
  s.show(TopK{2, 2}, {ties});
  s.show(TopK{2, 2, false, kInt32}, {ties});
  s.show(CumSum{2, true, true}, {x});
  for (const bool log : {false, true}) s.show(Softmax{3, log}, {x});

  const auto per_channel = [&] { return s.random({4}); };
  const ValueId variances = s.constant(Tensor::of({4}, std::vector{0.5F, 1.0F, 2.0F, 3.0F}));
  s.show(BatchNorm{0.1F, true}, {x, per_channel(), per_channel(), per_channel(), variances});
  s.show(GroupNorm{2, 0.1F, true}, {x, per_channel(), per_channel()});
  for (const bool rms : {false, true}) s.show(LayerNorm{3, 0.1F, rms}, {x, per_channel(), per_channel()});
  for (const int64_t p : {1, 2}) s.show(LpNorm{2, p}, {x});
  s.show(Lrn{3, 0.2F, 0.6F, 1.5F, true}, {x});

  for (const Pool::Kind kind : every<Pool::Kind>()) {
    for (const bool flags : {false, true}) s.show(Pool{kind, {2, 2}, kUneven, flags, flags, 3, {}, true}, {x});
  }
  for (const Pool::Indices indices : {Pool::Indices::kRowMajor, Pool::Indices::kColumnMajor}) {
    s.show(Pool{.kernel = {2, 2}, .window = kUneven, .indices = indices, .channels_last = true}, {x});
  }
  return s;
}

Sampler sampling() {
  Sampler s;
  const ValueId x = s.input("x", {1, 4, 5, 2});
  const Resize nearest{.sizes = {1, 8, 3, 2}, .scales = {1, 2, 0.7F, 1}, .channels_last = true};
  for (const Resize::Rounding rounding : every<Resize::Rounding>()) {
    Resize op = nearest;
    op.coordinates = Resize::Coordinates::kAsymmetric;
    op.rounding = rounding;
    s.show(op, {x});
  }
  for (const Resize::Coordinates coordinates : every<Resize::Coordinates>()) {
    Resize op = nearest;
    op.mode = Interpolation::kLinear;
    op.coordinates = coordinates;
    if (coordinates == Resize::Coordinates::kTfCropAndResize) {
      op.crop_begin = {0, 0.2F, -0.3F, 0};
      op.crop_end = {1, 1.2F, 0.9F, 1};
      op.extrapolation_value = 7;
    }
    s.show(op, {x});
  }
  for (const bool flags : {false, true}) {
    Resize op = nearest;
    op.mode = Interpolation::kCubic;
    op.cubic_coefficient = -0.5F;
    op.exclude_outside = op.antialias = flags;
    s.show(op, {x});
  }

  const ValueId grid = s.random({1, 3, 3, 2});
  for (const Interpolation mode : every<Interpolation>()) {
    for (const GridSample::Padding padding : every<GridSample::Padding>()) {
      s.show(GridSample{mode, padding, mode == Interpolation::kCubic, true}, {x, grid});
    }
  }
  const ValueId boxes = s.constant(Tensor::of({2, 4}, std::vector{0.0F, 1.0F, 7.0F, 6.0F, 2.5F, 0.5F, 9.0F, 4.0F}));
  for (const bool flags : {false, true}) {
    s.show(RoiAlign{{2, 3}, 2, 0.5F, flags, !flags, true}, {x, boxes, s.indices({2}, {0, 0})});
  }
  const ValueId signal = s.input("signal", {1, 12, 1});
  for (const bool onesided : {false, true}) s.show(Stft{3, onesided}, {signal, s.random({6})});
  return s;
}

// For a weight of this shape with scales along `axis`, or in blocks along it. Its values span about -1 to 1.
Encoding weight_encoding(DataType dtype, int bits, const Shape& shape, std::optional<int64_t> axis, int64_t block = 0) {
  Encoding encoding{dtype, bits, {}, {}, axis, block};
  for (int64_t i = 0; i < element_count(encoding.scale_shape(shape)); ++i) {
    encoding.scale.push_back(std::ldexp(1 + static_cast<float>(i) / 16, 1 - bits));
    encoding.zero_point.push_back(is_signed_integer(dtype) ? 0 : static_cast<int32_t>(encoding.max() / 2 + i % 2));
  }
  return encoding;
}

// In float unless there is an activation type.
Sampler products(std::string name, int64_t batch, std::optional<DataType> activation) {
  Sampler s(std::move(name));
  const auto spanning = [&](float range) -> std::optional<Encoding> {
    if (!activation) return std::nullopt;
    Encoding encoding = weight_encoding(*activation, static_cast<int>(8 * size_of(*activation)), {}, {});
    encoding.scale[0] *= range;
    encoding.zero_point[0] -= 9;
    return encoding;
  };
  const ValueId x = s.show(Convert{}, {s.input("x", {batch, 3, 4, 4})}, spanning(2.1F));
  const auto show_weighted = [&](const Op& op, const Shape& shape, int64_t outputs) {
    TensorType weight{kFloat32, shape};
    TensorType bias{kFloat32, {outputs}};
    if (activation) {
      weight = weight.encoded_as(weight_encoding(kInt8, 8, shape, weight_axes(op, std::ssize(shape)).output));
      std::vector<float> scales = weight.encoding->scale;
      for (float& scale : scales) scale *= s.graph().encoding(x)->scale[0];
      bias = bias.encoded_as(Encoding::per_axis(kInt32, scales, 0));
    }
    s.show(op, {x, s.random(weight), s.random(bias)}, spanning(7));
  };
  const Bounds clamp{-3, 4};
  show_weighted(Conv{kUneven, 2, clamp, true}, {2, 2, 2, 6}, 6);
  show_weighted(Conv{Window::plain(2), 4, {}, true}, {2, 3, 1, 4}, 4);
  show_weighted(ConvTranspose{kUneven, {1, 0}, 1, clamp, true}, {2, 2, 4, 2}, 2);
  show_weighted(FullyConnected{clamp}, {3, 4}, 3);
  if (!activation) s.show(ConvTranspose{Window::plain(2), {0, 0}, 2, {}, true}, {x, s.random({1, 2, 4, 1})});
  s.show(MatMul{true, false}, {x, x}, spanning(9));
  s.show(MatMul{false, true}, {x, x}, spanning(9));

  // The other ops that have bits of their own on integers, and some that are literal.
  s.show(Pool{Pool::Kind::kAverage, {2, 2}, kUneven, false, true, 2, {}, true}, {x}, spanning(2));
  s.show(Reduce{Reduce::Kind::kMean, {1, 2}}, {x}, spanning(1));
  s.show(Softmax{3}, {x}, spanning(1));
  s.show(LayerNorm{3}, {x, s.random({4})}, spanning(3));
  s.show(GroupNorm{2, 1e-5F, true}, {x, s.random({4}), s.random({4})}, spanning(5));
  s.show(Binary{Binary::Kind::kAdd}, {x, s.show(Unary{Unary::Kind::kGelu}, {x}, spanning(2))}, spanning(4));
  s.show(Convert{}, {x});
  return s;
}

Sampler encodings() {
  Sampler s;
  const Encoding activation = Encoding::per_tensor(kUInt16, 3e-4F, 30000);
  const ValueId x = s.show(Convert{}, {s.input("x", {2, 6})}, activation);
  const Shape shape = {3, 6};
  const auto show_weight = [&](const Encoding& encoding) {
    const ValueId weight = s.random({encoding.dtype, shape, encoding});
    s.show(Convert{}, {weight});
    s.show(FullyConnected{}, {x, weight}, activation);
  };
  for (const DataType dtype : {kInt8, kUInt8, kInt16, kUInt16}) {
    for (const int bits : size_of(dtype) == 1 ? std::vector{2, 4, 8} : std::vector{16}) {
      show_weight(weight_encoding(dtype, bits, shape, {}));
      show_weight(weight_encoding(dtype, bits, shape, 0));
      show_weight(weight_encoding(dtype, bits, shape, 1, 4));
    }
  }
  Encoding lpbq = weight_encoding(kInt8, 4, shape, 1, 3);
  lpbq.expansion = {0, {0.01F, 0.02F, 0.005F}, {1, 16, 7, 3, 12, 9}};
  for (size_t i = 0; i < lpbq.scale.size(); ++i) {
    lpbq.scale[i] = lpbq.expansion->channel_scale[i / 2] * static_cast<float>(lpbq.expansion->multiplier[i]);
  }
  show_weight(lpbq);
  s.show(Convert{}, {s.random({kInt32, {4}, Encoding::per_tensor(kInt32, 0.25F, 3)})});

  const ValueId pixels = s.input("pixels", {2, 3}, kUInt8);
  s.show(Reinterpret{}, {s.show(Convert{}, {s.show(Reinterpret{}, {pixels}, Encoding::per_tensor(kUInt8, 0.1F, 20))},
                                Encoding::per_axis(kInt8, {0.05F, 0.3F}, 0))});
  return s;
}

}  // namespace

std::vector<Sample> samples_of_version1() {
  return {{"v1_elementwise", {elementwise()}},
          {"v1_movement", {movement()}},
          {"v1_reductions", {reductions()}},
          {"v1_sampling", {sampling()}},
          {"v1_products", {products("float", 1, {}), products("8a8w", 2, kUInt8), products("16a8w", 3, kUInt16)}},
          {"v1_encodings", {encodings()}}};
}

}  // namespace npuc::compatibility
