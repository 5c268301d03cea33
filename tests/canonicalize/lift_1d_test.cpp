#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(Lift1d, CarriesEveryAttributeAndEncoding) {
  GraphBuilder b;
  const ops::Conv conv{.window = {{3}, {2}, {4}, {1}}};
  const ValueId y = b.op(conv, {b.input({2, 4, 30}, u8()), b.random({6, 4, 3}, per_channel(6, 0))}, u8(0.03F));

  const Outcome result = canonicalized(b.finish({y}));

  ASSERT_EQ(result.ops(), "Quantize Reshape Conv Reshape Dequantize");
  const Node& lifted = result.only("Conv");
  EXPECT_EQ(lifted.op.get<ops::Conv>().window, (ops::Window{{1, 3}, {1, 2}, {0, 4}, {0, 1}}));
  EXPECT_EQ(result.graph.type(lifted.input()), (TensorType{DataType::kUInt8, {2, 4, 1, 30}, u8()}));
  EXPECT_EQ(result.graph.encoding(lifted.input(1)), per_channel(6, 0));
  EXPECT_EQ(result.graph.encoding(lifted.output()), u8(0.03F));
  EXPECT_EQ(result.graph.origins(lifted.output()).at(0).name, "Conv1_out");
}

TEST(Lift1d, AStackHasOneUnsqueezeAndOneSqueeze) {
  GraphBuilder b;
  const ValueId x = b.conv(b.input({1, 4, 40}), 8, {}, 1);
  const ValueId wide = b.conv(b.op(ops::Pad{{0, 0, 2}, {0, 0, 0}, ops::Pad::Mode::kReflect}, {x}), 16);
  const auto half = [&](int64_t start) { return b.op(ops::Slice::along({1, 16, 40}, 1, start, start + 8), {wide}); };
  const ValueId gated = b.binary(Binary::kMul, b.unary(Unary::kTanh, half(0)), b.unary(Unary::kSigmoid, half(8)));
  const ValueId normed =
      b.op(ops::GroupNorm{.groups = 2}, {b.binary(Binary::kAdd, x, gated), b.random({8}), b.random({8})});
  const ValueId y = b.op(ops::Pool{.kernel = {2}, .window = ops::Window::plain(1)}, {normed});

  EXPECT_EQ(canonicalized(b.finish({y})).count("Reshape"), 2);
}

TEST(Lift1d, AnInnerTensorThatIsAnOutputKeepsItsRank) {
  GraphBuilder b;
  const ValueId inner = b.unary(Unary::kTanh, b.conv(b.input({1, 4, 20}), 4));

  EXPECT_EQ(canonicalized(b.finish({inner, b.conv(inner, 4)})).count("Reshape"), 3);
}

TEST(Lift1d, LeavesRank3OpsThatAreFarFromAConvolution) {
  GraphBuilder b;
  const ValueId apart = b.unary(Unary::kExp, b.input({1, 4, 20}));

  const Outcome result = canonicalized(b.finish({apart, b.conv(b.input({1, 4, 20}), 4)}));

  EXPECT_EQ(result.graph.type(result.only("Exp").output()).rank(), 3);
}

}  // namespace
}  // namespace npuc::testing
