#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

std::string repairs(const Outcome& result) { return result.said(Remark::Kind::kRepair); }

TEST(RepairBias, EachReaderGetsItsOwnScale) {
  GraphBuilder b;
  const ValueId weight = b.random({2, 4}, s8(0.01F, 0));
  const ValueId bias = b.constant({2}, {1, -0.5F}, Encoding::per_tensor(DataType::kInt32, 5e-4F, 0));
  const auto linear = [&](float scale) {
    return b.op(ops::FullyConnected{}, {b.input({3, 4}, u8(scale)), weight, bias}, u8());
  };

  const Outcome result = legalized(b.finish({linear(0.05F), linear(0.025F)}));

  std::vector<Ints> stored;
  for (const NodeId id : result.graph.sorted_nodes()) {
    const Node& node = result.graph.node(id);
    if (node.op.is<ops::FullyConnected>()) stored.push_back(result.graph.constant(node.input(2))->to_integers());
  }
  EXPECT_THAT(stored, ::testing::UnorderedElementsAre(Ints{2000, -1000}, Ints{4000, -2000}));
  EXPECT_EQ(result.report.size(), 1) << "only the second needed a repair";
}

TEST(RepairBias, OneThatOverflowsMakesAFloatIsland) {
  GraphBuilder b;
  const ValueId y = b.op(ops::FullyConnected{},
                         {b.input({3, 4}, u16()), b.random({2, 4}, s8(1e-7F, 0)), b.constant({2}, {1, 2})}, u16());

  const Outcome result = legalized(b.finish({y}));

  EXPECT_EQ(result.ops(), "Quantize Dequantize FullyConnected Quantize Dequantize");
  EXPECT_THAT(repairs(result), HasSubstr("does not fit int32"));
}

TEST(RepairFixedOutput, KeepsTheSaturationOfTheModelsEncoding) {
  GraphBuilder b;
  const Outcome result = legalized(b.finish({b.unary(Unary::kTanh, b.input({50}, u16()), u16(1e-4F, 0))}));

  EXPECT_EQ(result.ops(), "Quantize Tanh Convert Dequantize");
  EXPECT_EQ(result.graph.encoding(result.only("Tanh").output()), u16(1.0F / 32768, 32768));
}

TEST(RepairFixedOutput, LeavesWhatHtpTakes) {
  const auto repairs_of = [](const Op& op, const Encoding& encoding) {
    GraphBuilder b;
    return repairs(legalized(b.finish({b.op(op, {b.input({50}, encoding.bits == 8 ? u8() : u16())}, encoding)})));
  };
  EXPECT_EQ(repairs_of(ops::Unary{Unary::kSigmoid}, u8()), "");
  EXPECT_EQ(repairs_of(ops::Unary{Unary::kSigmoid}, u16(1.0F / 65536, 0)), "");
  EXPECT_EQ(repairs_of(ops::Softmax{}, u8(1.0F / 256, 0)), "");
  EXPECT_EQ(repairs_of(ops::Softmax{}, u16(1.0F / 65535, 0)), "");
  EXPECT_THAT(repairs_of(ops::Softmax{}, u8()), HasSubstr("HTP writes Softmax"));
}

TEST(RepairAsymmetricOperand, CoversTheOldRange) {
  GraphBuilder b;
  const ValueId y = b.op(ops::MatMul{}, {b.input({3, 4}, u16()), b.input({4, 2}, u16(1e-4F, 1))}, u16(1e-3F));

  const Outcome result = legalized(b.finish({y}), 1);

  EXPECT_EQ(result.graph.encoding(result.only("MatMul").input(1)), u16(2e-4F, 32768));
}

TEST(RepairWideOperand, NarrowsOnlyBeforeV73) {
  GraphBuilder b;
  const Graph graph =
      b.finish({b.op(ops::MatMul{}, {b.input({3, 4}, u16()), b.input({4, 2}, u16(1e-4F, 25700))}, u16())});
  const auto second_operand = [&](std::string_view target) {
    Report report;
    const Outcome result{Pipeline({.target = find_target(target)}).compile(graph, report).shipped, report};
    EXPECT_EQ(result.said(Remark::Kind::kFallback), "");
    return result.graph.encoding(result.only("MatMul").input(1)).value_or(Encoding{});
  };

  EXPECT_EQ(second_operand("v69"), u8(1e-4F * 257, 100));
  EXPECT_EQ(second_operand("v73").bits, 16);
}

TEST(RepairFixedOutput, WidensTheRangeOfA16BitLog) {
  const auto log_encoding = [](const Encoding& given) {
    GraphBuilder b;
    const Outcome result = legalized(b.finish({b.unary(Unary::kLog, b.input({50}, u16(1e-4F, 0)), given)}));
    return result.graph.encoding(result.only("Log").output());
  };
  EXPECT_EQ(log_encoding(u16(4e-5F, 30000)), u16(4.2F / 65535, 18725));
  EXPECT_EQ(log_encoding(u16(1e-4F, 30000)), u16(1e-4F, 30000));
}

TEST(SplitMixedOp, AnOpWithNoKernelAtItsWidthIsAnIsland) {
  const auto ops_at = [](const Encoding& encoding) {
    GraphBuilder b;
    return legalized(b.finish({b.op(ops::Lrn{3}, {b.input({1, 4, 2, 2}, encoding)}, encoding)})).ops();
  };
  EXPECT_EQ(ops_at(u8()), "Quantize Lrn Dequantize");
  EXPECT_EQ(ops_at(u16()), "Quantize Dequantize Lrn Quantize Dequantize");
}

TEST(UnsignedActivations, NeedNoConvertAndSpareTheWeights) {
  GraphBuilder b;
  const ValueId conv = b.op(ops::Conv{ops::Window::plain(2)},
                            {b.input({1, 2, 5, 5}, s8()), b.random({3, 2, 3, 3}, s8(0.002F, 0))}, s8());

  const Outcome result = legalized(b.finish({b.binary(Binary::kAdd, conv, b.random({3}, s8()), s8(0.1F))}), 0);

  EXPECT_EQ(result.ops(), "Quantize Conv Add Dequantize");
  EXPECT_EQ(result.graph.encoding(result.only("Conv").output()), u8(0.05F, 125));
  EXPECT_EQ(result.graph.type(result.only("Conv").input(1)).dtype, DataType::kInt8);
  EXPECT_EQ(result.graph.type(result.only("Add").input(1)).dtype, DataType::kUInt8);
}

TEST(UnsignedActivations, BareIntegersAtTheEdgesKeepTheirType) {
  GraphBuilder b;
  const ValueId x = b.op(ops::Reinterpret{}, {b.input({9}, DataType::kInt8)}, s8());
  const Graph before = b.finish({b.op(ops::Reinterpret{}, {b.unary(Unary::kAbs, x, s8())})});
  Report report;

  const Graph after = Pipeline({.target = find_target(kDefaultTarget)}).compile(before, report).shipped;

  EXPECT_EQ((Outcome{after}).ops(), "Convert Abs Convert");
  EXPECT_EQ(run_on_seeded_input(after)[0].data, run_on_seeded_input(before)[0].data);
}

TEST(MatchWidths, WidensWithoutRoundingTwice) {
  GraphBuilder b;
  const Outcome result =
      legalized(b.finish({b.binary(Binary::kAdd, b.input({99}, u8()), b.input({99}, u16()), u8(0.01F))}), 0);

  EXPECT_EQ(result.count("Convert"), 2);
  EXPECT_EQ(result.graph.encoding(result.only("Add").output()), u16(0.01F, 120));
}

TEST(EncodeExactConstants, NeverRounds) {
  const auto ops_with = [](const std::vector<float>& values) {
    GraphBuilder b;
    return legalized(b.finish({b.binary(Binary::kMul, b.input({3}, u8()), b.constant({3}, values), u8())}), 0).ops();
  };
  EXPECT_EQ(ops_with({-0.3F, 0, 0.6F}), "Quantize Mul Dequantize");
  EXPECT_EQ(ops_with({0.3F, 0.7F, 1.1F}), "Quantize Dequantize Mul Quantize Dequantize");
}

TEST(SplitRequantizingView, TheChangeBecomesAConvert) {
  GraphBuilder b;
  EXPECT_EQ(legalized(b.finish({b.op(ops::Transpose{{1, 0}}, {b.input({2, 3}, u8())}, u8(0.2F))}), 0).ops(),
            "Quantize Transpose Convert Dequantize");
}

}  // namespace
}  // namespace npuc::testing
