#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

Outcome after_conv(Binary kind, const Shape& shape, bool constant_first = false, const MaybeEncoding& between = {}) {
  GraphBuilder b;
  const ValueId conv = b.conv(b.input({1, 2, 6, 6}), 4, between);
  const ValueId constant = b.binary(Binary::kAdd, b.random(shape), b.scalar(5));
  return canonicalized(b.finish({constant_first ? b.binary(kind, constant, conv) : b.binary(kind, conv, constant)}));
}

TEST(FoldAffineAfter, FoldsScalarsAndChannels) {
  for (const Binary kind : {Binary::kAdd, Binary::kSub, Binary::kMul, Binary::kDiv}) {
    EXPECT_EQ(after_conv(kind, {}).ops(), "Conv");
    EXPECT_EQ(after_conv(kind, {4, 1, 1}).ops(), "Conv");
  }
  EXPECT_EQ(after_conv(Binary::kSub, {1, 4, 1, 1}, true).ops(), "Conv");
}

TEST(FoldAffineAfter, DeclinesNearMisses) {
  EXPECT_THAT(after_conv(Binary::kMul, {4}).declined(), HasSubstr("more than the channels"));
  EXPECT_THAT(after_conv(Binary::kMul, {1, 1, 1, 1, 1}).declined(), HasSubstr("larger"));
  EXPECT_THAT(after_conv(Binary::kDiv, {}, true).declined(), HasSubstr("dividend"));
  EXPECT_THAT(after_conv(Binary::kMul, {}, false, u8()).declined(), HasSubstr("Q/DQ pair"));
}

TEST(FoldAffineAfter, FoldsBatchNormIntoAGroupedDeconvAndSparesItsSharedWeight) {
  GraphBuilder b;
  const ops::ConvTranspose deconv{.window = ops::Window::plain(2), .output_padding = {0, 0}, .groups = 2};
  const std::vector<ValueId> inputs = {b.input({1, 4, 3, 3}), b.random({4, 3, 2, 2})};
  const ValueId variance = b.unary(Unary::kExp, b.random({6}));
  const ValueId normed =
      b.op(ops::BatchNorm{}, {b.op(deconv, inputs), b.random({6}), b.random({6}), b.random({6}), variance});

  EXPECT_EQ(canonicalized(b.finish({normed, b.op(deconv, inputs)})).ops(), "ConvTranspose ConvTranspose");
}

TEST(FoldAffineAfter, AQuantizedWeightTakesOnlyPositiveFactors) {
  const auto scaled_by = [](float factor) {
    GraphBuilder b;
    const ValueId conv = b.conv(b.input({1, 2, 6, 6}, u8()), 2);
    return canonicalized(b.finish({b.binary(Binary::kMul, conv, b.constant({2, 1, 1}, {2, factor}), u8())}), 1);
  };
  EXPECT_EQ(scaled_by(0.5F).ops(), "Quantize Conv Dequantize");
  EXPECT_THAT(scaled_by(-0.5F).declined(), HasSubstr("cannot hold the factor"));
}

TEST(FoldAffineAfter, DeclinesAnInfiniteMask) {
  GraphBuilder b;
  const ValueId y =
      b.binary(Binary::kAdd, b.conv(b.input({1, 2, 6, 6}), 2), b.constant({2, 1, 1}, {0, -ops::Bounds::kInfinity}));

  EXPECT_THAT(canonicalized(b.finish({y})).declined(), HasSubstr("finite"));
}

TEST(FoldAffineBefore, FoldsOnlyWithoutPadding) {
  const auto with_pad = [](int64_t pad) {
    GraphBuilder b;
    const ValueId scaled = b.binary(Binary::kMul, b.input({1, 2, 6, 6}), b.random({2, 1, 1}));
    return canonicalized(b.finish({b.conv(b.binary(Binary::kSub, scaled, b.scalar(3)), 4, {}, pad)}));
  };
  EXPECT_EQ(with_pad(0).ops(), "Conv");
  EXPECT_THAT(with_pad(1).declined(), HasSubstr("pads"));
}

Outcome padded_conv(const ops::Pad& pad) {
  GraphBuilder b;
  return canonicalized(b.finish({b.conv(b.op(pad, {b.input({1, 2, 5, 7}, u8())}, u8()), 4, u8(), 1)}));
}

TEST(FoldPadIntoConv, AddsUnevenPadsToTheConvsOwn) {
  const Outcome result = padded_conv({{0, 0, 1, 0}, {0, 0, 0, 2}});

  ASSERT_EQ(result.ops(), "Quantize Conv Dequantize");
  EXPECT_EQ(result.only("Conv").op.get<ops::Conv>().window, (ops::Window{{1, 1}, {1, 1}, {2, 1}, {1, 3}}));
}

TEST(FoldPadIntoConv, DeclinesOtherFillsAndAxes) {
  EXPECT_THAT(padded_conv({{0, 0, 1, 0}, {0, 0, 0, 0}, ops::Pad::Mode::kEdge}).declined(), HasSubstr("zero"));
  EXPECT_THAT(padded_conv({{0, 0, 1, 0}, {0, 0, 0, 0}, ops::Pad::Mode::kConstant, 1}).declined(), HasSubstr("zero"));
  EXPECT_THAT(padded_conv({{0, 1, 0, 0}, {0, 0, 0, 0}}).declined(), HasSubstr("channels"));
}

}  // namespace
}  // namespace npuc::testing
