#include "core/ir/ops/indexing.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

std::string gelu(int order, float root = 1.4142135F, const MaybeEncoding& inner = {}) {
  GraphBuilder b;
  const auto times = [&](ValueId first, ValueId second) { return b.binary(Binary::kMul, first, second); };
  const ValueId x = b.input({3, 5});
  const ValueId gate =
      b.binary(Binary::kAdd, b.unary(Unary::kErf, b.binary(Binary::kDiv, x, b.scalar(root)), inner), b.scalar(1));
  const ValueId half = b.scalar(0.5F);
  const std::vector<ValueId> orders = {times(times(x, gate), half), times(times(x, half), gate),
                                       times(times(half, gate), x)};
  return canonicalized(b.finish({orders[order]})).ops();
}

TEST(FuseActivation, FindsGeluInAnyOrder) {
  for (const int order : {0, 1, 2}) EXPECT_EQ(gelu(order), "Gelu");
}

TEST(FuseActivation, LeavesAnotherConstantOrAQuantizedPart) {
  EXPECT_THAT(gelu(0, 1.41F), HasSubstr("Erf"));
  EXPECT_THAT(gelu(0, 1.4142135F, u8()), HasSubstr("Erf"));
}

TEST(FuseActivation, FindsBothSpellingsOfHardSwishAndNoOtherSlope) {
  GraphBuilder b;
  const ValueId x = b.input({20});
  const auto gated = [&](float slope) {
    return b.binary(Binary::kMul, b.op(ops::Unary{Unary::kHardSigmoid, slope, 0.5F}, {x}), x);
  };
  const ValueId relu6 = b.clamp(b.binary(Binary::kAdd, x, b.scalar(3)), {0, 6});
  const ValueId spelled = b.binary(Binary::kDiv, b.binary(Binary::kMul, x, relu6), b.scalar(6));

  const Outcome result = canonicalized(b.finish({gated(1.0F / 6), spelled, gated(0.2F)}));

  EXPECT_EQ(result.count("HardSwish"), 2);
  EXPECT_EQ(result.count("HardSigmoid"), 1);
}

TEST(FuseActivation, GoesByWhatTheChainComputes) {
  const auto ops_with = [](float cubed, float added) {
    GraphBuilder b;
    const auto with = [&](Binary kind, ValueId value, float number) { return b.binary(kind, value, b.scalar(number)); };
    const ValueId x = b.input({40});
    const ValueId inner = b.binary(Binary::kAdd, x, with(Binary::kMul, with(Binary::kPow, x, 3), cubed));
    const ValueId gate = b.unary(Unary::kTanh, with(Binary::kMul, inner, 0.7978846F));
    const ValueId gelu = b.binary(Binary::kMul, x, with(Binary::kAdd, with(Binary::kMul, gate, 0.5F), 0.5F));
    return canonicalized(b.finish({b.unary(Unary::kLog, with(Binary::kAdd, b.unary(Unary::kExp, gelu), added))}));
  };
  EXPECT_EQ(ops_with(0.044715F, 1).graph.sorted_nodes().size(), 2U);
  EXPECT_EQ(ops_with(0.05F, 1).count("Tanh"), 1);
  EXPECT_EQ(ops_with(0.044715F, 1.01F).count("Log"), 1);
}

TEST(FuseLayerNorm, TakesAVarianceFromTheMeanOfSquares) {
  const auto ops_with = [](float share) {
    GraphBuilder b;
    const auto times = [&](ValueId first, ValueId second) { return b.binary(Binary::kMul, first, second); };
    const auto mean_of = [&](ValueId value) {
      return times(b.op(ops::Reduce{ops::Reduce::Kind::kSum, {1}}, {value}), b.scalar(share));
    };
    const ValueId x = b.input({3, 8});
    const ValueId mean = mean_of(x);
    const ValueId variance = b.binary(Binary::kSub, mean_of(times(x, x)), times(mean, mean));
    const ValueId root = b.unary(Unary::kSqrt, b.binary(Binary::kAdd, variance, b.scalar(1e-3F)));
    return canonicalized(b.finish({times(b.binary(Binary::kSub, x, mean), b.unary(Unary::kReciprocal, root))})).ops();
  };
  EXPECT_EQ(ops_with(0.125F), "LayerNorm");
  EXPECT_THAT(ops_with(0.1F), HasSubstr("Sqrt"));
}

TEST(FuseSoftmax, NeedsTheSumOfTheSameExponentials) {
  const auto ops_with = [](Unary summed) {
    GraphBuilder b;
    const ValueId x = b.input({3, 8});
    const ValueId shifted = b.binary(Binary::kSub, x, b.op(ops::Reduce{ops::Reduce::Kind::kMax, {1}}, {x}));
    const ValueId exp = b.unary(Unary::kExp, shifted);
    const ValueId terms = summed == Unary::kExp ? exp : b.unary(summed, shifted);
    return canonicalized(
               b.finish({b.binary(Binary::kDiv, exp, b.op(ops::Reduce{ops::Reduce::Kind::kSum, {1}}, {terms}))}))
        .ops();
  };
  EXPECT_EQ(ops_with(Unary::kExp), "Softmax");
  EXPECT_THAT(ops_with(Unary::kAbs), HasSubstr("Div"));
}

Outcome normalized(const Ints& centred_over, const Ints& scaled_over, const Shape& parameter) {
  GraphBuilder b;
  const auto mean = [&](ValueId value, const Ints& axes) {
    return b.op(ops::Reduce{ops::Reduce::Kind::kMean, axes}, {value});
  };
  ValueId x = b.input({2, 6, 5});
  if (!centred_over.empty()) x = b.binary(Binary::kSub, x, mean(x, centred_over));
  const ValueId variance =
      b.binary(Binary::kAdd, mean(b.binary(Binary::kPow, x, b.scalar(2)), scaled_over), b.scalar(1e-3F));
  const ValueId scaled =
      b.binary(Binary::kMul, b.binary(Binary::kDiv, x, b.unary(Unary::kSqrt, variance)), b.random(parameter));
  return canonicalized(b.finish({b.binary(Binary::kAdd, scaled, b.random(parameter))}));
}

TEST(FuseLayerNorm, TakesTheScaleAndBiasToo) {
  const Outcome result = normalized({2}, {2}, {5});

  ASSERT_EQ(result.ops(), "LayerNorm");
  EXPECT_EQ(result.only("LayerNorm").op.get<ops::LayerNorm>().epsilon, 1e-3F);
}

TEST(FuseLayerNorm, HandlesOtherAxesAndRms) {
  EXPECT_EQ(normalized({}, {2}, {5}).ops(), "RmsNorm Add");
  EXPECT_EQ(normalized({1, 2}, {1, 2}, {6, 5}).ops(), "Reshape LayerNorm Reshape");
  EXPECT_EQ(normalized({1}, {1}, {6, 1}).ops(), "Transpose LayerNorm Transpose Mul Add");
  EXPECT_EQ(normalized({1}, {2}, {5}).ops(), "ReduceMean Sub RmsNorm Add");
}

TEST(FuseChannelShuffle, NeedsTheChannelsAloneToBeSplit) {
  const auto ops_with = [](const Shape& view) {
    GraphBuilder b;
    return canonicalized(b.finish({b.reshape(b.transpose(b.reshape(b.input({1, 6, 2, 2}, u8()), view), {0, 2, 1, 3, 4}),
                                             {1, 6, 2, 2})}))
        .ops();
  };
  EXPECT_EQ(ops_with({1, 2, 3, 2, 2}), "Quantize ChannelShuffle Dequantize");
  EXPECT_THAT(ops_with({1, 2, 6, 1, 2}), HasSubstr("Transpose"));
}

Outcome assigned(const Ints& indices) {
  GraphBuilder b;
  const int64_t count = std::ssize(indices) / 2;
  return canonicalized(b.finish(
      {b.op(ops::ScatterNd{},
            {b.input({3, 4, 2}, u8()), b.integers({count, 2}, indices), b.input({count, 2}, u8(0.1F))}, u8(0.07F))}));
}

TEST(ScatterToConcat, TakesOneBoxInOrder) {
  EXPECT_EQ(assigned({1, 1, 1, 2, 2, 1, -1, 2}).count("Concat"), 2);
  EXPECT_THAT(assigned({1, 1, 2, 1, 1, 2, 2, 2}).declined(), HasSubstr("one box"));
  EXPECT_THAT(assigned({0, 0, 0, 2}).declined(), HasSubstr("one box"));
}

}  // namespace
}  // namespace npuc::testing
