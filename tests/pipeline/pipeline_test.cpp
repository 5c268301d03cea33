#include "api/pipeline/pass_checker.h"
#include "core/ir/ops/normalization.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

Graph two_convs() {
  GraphBuilder b;
  return b.finish({b.conv(b.conv(b.input({1, 3, 8, 8}, u8()), 4, u8()), 2, u8(0.1F))});
}

TEST(PassChecker, NamesThePassAndTheFirstTensorThatChanged) {
  Graph graph = two_convs();
  PassChecker checker(graph, MemoryLimit(0));
  const Pass faulty = rewrite_pass("faulty", [](const Graph& current, const Node& node) -> RewriteResult {
    if (node.inputs.size() < 3) return kNoMatch;
    return Patch(current, node).rebuild(node, node.op, {node.input(0), node.input(1)});
  });
  Report report;
  PassRunner runner(report, {}, [&](const Pass& pass, const Graph& changed) { checker.check(pass, changed); });

  EXPECT_THAT(refusal([&] { runner.run(faulty, graph); }), HasSubstr("the pass faulty changed 'Conv1_out'"));
}

TEST(Pipeline, KeepsTheMeaningWithAnyOnePassDisabled) {
  GraphBuilder b;
  const ValueId x = b.clamp(b.binary(Binary::kMul, b.conv(b.input({1, 3, 12}), 4), b.scalar(2)), ops::Bounds::relu());
  const Graph graph = b.finish({b.op(ops::MatMul{}, {b.reshape(b.conv(x, 2), {1, 16}), b.random({16, 3})})});
  for (const std::string& name : optional_passes()) {
    const Outcome result = compiled(graph, 0, {.disabled_passes = {name}});
    for (const Remark& remark : result.report) EXPECT_NE(remark.topic, name);
  }
}

TEST(Pipeline, RefusesToDisableAnUnknownOrRequiredPass) {
  EXPECT_THAT(refusal([] { compiled(two_convs(), 0, {.disabled_passes = {"fuse-clamps"}}); }),
              HasSubstr("did you mean 'fuse-clamp'?"));
  EXPECT_THAT(refusal([] { compiled(two_convs(), 0, {.disabled_passes = {"bias"}}); }),
              HasSubstr("cannot be disabled"));
}

TEST(Edges, ADeviceApplicationsFormLeavesOnlyTheConvolutions) {
  Report report;
  const PipelineOptions options{
      .target = find_target(kDefaultTarget), .channels_last = {"x0", "y*"}, .quantize_io = true, .verify = true};

  const Outcome result{Pipeline(options).compile(two_convs(), report).host.graph};

  EXPECT_EQ(result.ops(), "Conv Conv");
  EXPECT_EQ(result.graph.type(result.graph.inputs()[0].value), (TensorType{DataType::kUInt8, {1, 8, 8, 3}, u8()}));
  EXPECT_EQ(result.graph.type(result.graph.outputs()[0].value), (TensorType{DataType::kUInt8, {1, 4, 4, 2}, u8(0.1F)}));
}

TEST(Edges, Int32NeedsNoCast) {
  GraphBuilder b;
  const Graph graph = b.finish({b.binary(Binary::kAdd, b.input({3}, DataType::kInt64), b.integers({}, {7}))});
  Report report;

  const Outcome result{Pipeline({.target = find_target(kDefaultTarget), .int32_io = true, .verify = true})
                           .compile(graph, report)
                           .host.graph};

  EXPECT_EQ(result.ops(), "Add");
}

TEST(Edges, ANameThatMatchesNothingIsRefused) {
  EXPECT_THAT(refusal([] { compiled(two_convs(), 0, {.channels_last = {"x1"}}); }),
              HasSubstr("matches no input or output"));
}

std::string warnings(const Graph& graph) { return compiled(graph).said(Remark::Kind::kWarning); }

TEST(Advice, WarnsOfAFloatIslandOnce) {
  GraphBuilder b;
  const ValueId y = b.unary(Unary::kSqrt, b.unary(Unary::kExp, b.input({9}, u8())), u8());

  EXPECT_THAT(warnings(b.finish({y})), ::testing::MatchesRegex("a float island of 2 ops[^\n]*\n"));
  EXPECT_EQ(warnings(two_convs()), "");
}

TEST(Advice, WarnsOfAnAbsurdScale) {
  GraphBuilder b;
  EXPECT_THAT(warnings(b.finish({b.unary(Unary::kAbs, b.input({9}, u8()), u8(1e30F))})), HasSubstr("scale 1e+30"));
}

TEST(Advice, WarnsOfAConstantThatHalfCannotHold) {
  const auto with_mask = [](float value) {
    GraphBuilder b;
    return warnings(b.finish({b.op(ops::Binary{}, {b.input({2}), b.constant({2}, {0, value})})}));
  };
  EXPECT_THAT(with_mask(-1e9F), HasSubstr("infinite in the NPU's fp16"));
  EXPECT_EQ(with_mask(-65504), "");
}

TEST(Advice, WarnsOfAnEpsilonThatAnEncodingCannotHold) {
  const auto with_scale = [](float scale) {
    GraphBuilder b;
    const ValueId epsilon = b.constant({}, {1e-4F}, u16(1e-5F, 0));
    return warnings(b.finish({b.op(ops::Binary{}, {b.input({2, 8}, u16(scale, 0)), epsilon}, u16(scale, 0))}));
  };
  EXPECT_THAT(with_scale(1e-3F), HasSubstr("rounds to zero"));
  EXPECT_EQ(with_scale(1e-5F), "");
}

}  // namespace
}  // namespace npuc::testing
