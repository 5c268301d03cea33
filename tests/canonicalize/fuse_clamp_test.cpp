#include "canonicalize/rewrites.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

Outcome clamped(const MaybeEncoding& between, const MaybeEncoding& after) {
  GraphBuilder b;
  const ValueId conv = b.conv(b.input({1, 2, 6, 6}, after), 3, between);
  return rewritten(b.finish({b.clamp(conv, {-0.3F, 0.8F}, after)}), canonical::fuse_clamp);
}

TEST(FuseClamp, FusesInFloatAndThroughTheOutputsOwnEncoding) {
  EXPECT_EQ(clamped({}, {}).ops(), "Conv");
  EXPECT_EQ(clamped({}, u8()).ops(), "Quantize Conv Dequantize");
  const Outcome result = clamped(u8(), u8());
  EXPECT_EQ(ops::fused_clamp(result.only("Conv").op), (ops::Bounds{-0.3F, 0.8F}));
  EXPECT_EQ(result.only("Conv").sources, (Sources{"Conv1", "Clip2"}));
}

TEST(FuseClamp, DeclinesAcrossAnotherEncoding) {
  EXPECT_THAT(clamped(u8(0.2F), u8()).declined(), HasSubstr("another encoding"));
}

TEST(FuseClamp, DeclinesUnlessItIsTheSoleReader) {
  GraphBuilder b;
  const ValueId conv = b.conv(b.input({1, 2, 6, 6}), 3);
  const ValueId relu = b.clamp(conv, ops::Bounds::relu());
  GraphBuilder other = b;

  EXPECT_THAT(rewritten(b.finish({relu, conv}), canonical::fuse_clamp).declined(), HasSubstr("is an output"));
  EXPECT_THAT(rewritten(other.finish({relu, other.unary(Unary::kAbs, conv)}), canonical::fuse_clamp).declined(),
              HasSubstr("other readers"));
}

TEST(FuseClamp, ComposesBoundsThatDoNotOverlap) {
  GraphBuilder b;
  const ValueId y = b.clamp(b.clamp(b.conv(b.input({1, 2, 6, 6}), 3), {2, 3}), {-1, 1});

  EXPECT_EQ(ops::fused_clamp(rewritten(b.finish({y}), canonical::fuse_clamp).only("Conv").op), (ops::Bounds{1, 1}));
}

TEST(FuseClamp, ReluAfterAddGoesOnlyIfTheEncodingHoldsNothingNegative) {
  const auto ops_with = [](const Encoding& encoding) {
    GraphBuilder b;
    const ValueId sum = b.binary(Binary::kAdd, b.input({9}, u8()), b.input({9}, u8()));
    return canonicalized(b.finish({b.clamp(sum, ops::Bounds::relu(), encoding)})).ops();
  };
  EXPECT_EQ(ops_with(u8(0.02F, 0)), "Quantize Quantize Add Dequantize");
  EXPECT_EQ(ops_with(u8(0.02F, 9)), "Quantize Quantize Add Relu Dequantize");
}

}  // namespace
}  // namespace npuc::testing
