#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

void expect_all_on_the_npu(const Graph& graph, int steps = 0) {
  const Outcome result = compiled(graph, steps);
  EXPECT_EQ(result.said(Remark::Kind::kFallback), "");
  EXPECT_EQ(result.partitions.size(), 1);
}

TEST(SplitMaxPool3d, KeepsEachAxissWindow) {
  GraphBuilder b;
  const ops::Pool pool{.kernel = {2, 3, 2}, .window = {{2, 1, 3}, {1, 1, 1}, {1, 0, 0}, {0, 1, 1}}};
  expect_all_on_the_npu(b.finish({b.op(pool, {b.input({2, 3, 5, 6, 7}, u8())}, u8(0.03F))}));
}

TEST(MoveAxisLast, TakesSoftmaxTopKAndLayerNorm) {
  GraphBuilder b;
  const ValueId x = b.input({2, 3, 4});
  const Node& top = b.graph.add_node(ops::TopK{.axis = 1, .k = 2}, {x});
  expect_all_on_the_npu(b.finish({b.op(ops::Softmax{.axis = 0}, {x}), top.output(0), top.output(1),
                                  b.op(ops::LayerNorm{.axis = 1}, {x, b.random({4}), b.random({3, 1})})}));
}

TEST(MoveAxisLast, AChannelsLastResizeNeedsNoTranspose) {
  GraphBuilder b;
  const ops::Resize resize{.sizes = {1, 8, 10, 3}, .scales = {1, 2, 2, 1}, .mode = ops::Interpolation::kLinear};

  const Outcome result = compiled(b.finish({b.op(resize, {b.input({1, 4, 5, 3})})}));

  EXPECT_EQ(result.ops(), "Resize");
  EXPECT_EQ(result.said(Remark::Kind::kFallback), "");
}

TEST(MoveAxisLast, TakesAnInt32Or8BitCumSum) {
  GraphBuilder b;
  expect_all_on_the_npu(b.finish({b.op(ops::CumSum{0}, {b.input({3, 4}, u8())}, u8(0.1F)),
                                  b.op(ops::CumSum{0}, {b.input({3, 4}, DataType::kInt32)})}));
}

TEST(EvenDeconv3d, MovesTheOddStrideAndSlicesUnevenPads) {
  for (const Ints& strides : {Ints{1, 2, 1}, Ints{2, 2, 1}, Ints{1, 2, 2}}) {
    GraphBuilder b;
    const ops::ConvTranspose deconv{{strides, {1, 1, 1}, {2, 0, 1}, {0, 1, 1}}, {0, 1, 0}};
    const ValueId weight = b.random({2, 3, 3, 2, 4}, per_channel(3, 1));
    expect_all_on_the_npu(b.finish({b.op(deconv, {b.input({1, 2, 3, 4, 5}, u8()), weight}, u8())}));
  }
}

TEST(DilateKernel, AQuantizedDepthwiseKernelOfOneTapGetsASecond) {
  for (const Encoding& encoding : {u8(), u16()}) {
    GraphBuilder b;
    const ops::Conv conv{{{1, 2}, {1, 1}, {0, 1}, {0, 0}}, 3};
    const ValueId y = b.op(conv, {b.input({1, 3, 4, 5}, encoding), b.random({3, 1, 1, 1}, u8(0.01F))}, encoding);

    const Outcome result = canonicalized(b.finish({y}));

    EXPECT_EQ(result.graph.shape(result.only("Conv").input(1)), (Shape{3, 1, 1, 2}));
  }
}

Graph batch_norm(const Shape& shape, const std::vector<float>& gains) {
  GraphBuilder b;
  const auto row = [&](const std::vector<float>& values) { return b.constant({3}, values); };
  return b.finish(
      {b.op(ops::BatchNorm{}, {b.input(shape, u16()), row(gains), row({0.5F, -1, 2}), row({1, 0, -1}), row({2, 1, 3})},
            u16())});
}

TEST(BatchNormToConv, KeepsEachChannelsGainAtAnyRank) {
  for (const Shape& shape : {Shape{2, 3}, Shape{2, 3, 4}, Shape{2, 3, 4, 5}, Shape{2, 3, 4, 5, 2}}) {
    const Outcome result = compiled(batch_norm(shape, {-1.3F, 0, 1e-4F}));
    EXPECT_EQ(result.graph.type(result.only("Conv").input(1)).elements(), 6);  // Two taps for each channel.
    EXPECT_EQ(result.count("Quantize"), 1);
    EXPECT_EQ(result.said(Remark::Kind::kFallback), "");
  }
}

TEST(BatchNormToConv, LeavesInFloatWhatNoInt32SumHolds) {
  const Outcome result = compiled(batch_norm({2, 3}, {1, 1, 1e-9F}));

  EXPECT_THAT(result.declined(), HasSubstr("channel 2"));
  EXPECT_EQ(result.ops(), "Quantize Dequantize BatchNorm Quantize Dequantize");
}

TEST(ReduceRank, SettlesWithAQuantizedEdgeOfRank6) {
  GraphBuilder b;
  const Outcome result = compiled(b.finish({b.unary(Unary::kTanh, b.input(Shape(6, 2), u8()), u8())}));
  EXPECT_EQ(result.graph.type(result.only("Tanh").output()).rank(), 1);
}

TEST(ReduceRank, SplitsAnyTransposeOfRank6Or7) {
  for (const Ints& permutation :
       {Ints{0, 1, 4, 2, 5, 3}, Ints{5, 4, 3, 2, 1, 0}, Ints{1, 3, 5, 0, 2, 4}, Ints{6, 2, 4, 0, 5, 3, 1}}) {
    GraphBuilder b;
    Shape shape = {2, 3, 2, 4, 3, 2, 2};
    shape.resize(permutation.size());
    const int64_t count = element_count(shape);
    expect_all_on_the_npu(
        b.finish({b.reshape(b.transpose(b.reshape(b.input({count}, u8()), shape), permutation), {count})}));
  }
}

TEST(ReduceRank, MergesTheAxesThatAnOpTreatsAlike) {
  GraphBuilder b;
  const Shape shape = {2, 3, 2, 2, 3, 4};
  ValueId x = b.unary(Unary::kTanh, b.reshape(b.input({288}), shape));
  x = b.binary(Binary::kMul, x, b.random({2, 2, 1, 1}));
  x = b.op(ops::Slice::along(shape, 4, 1, 3), {b.op(ops::Softmax{.axis = 5}, {x})});
  x = b.op(ops::Reduce{ops::Reduce::Kind::kSum, {1, 2}}, {b.op(ops::Concat{3}, {x, x})});
  expect_all_on_the_npu(b.finish({b.reshape(b.op(ops::MatMul{}, {x, b.random({4, 2})}), {32})}));
}

TEST(ExpandComposite, PutsWhatHtpLacksOnTheNpu) {
  GraphBuilder b;
  const ValueId x = b.input({3, 7});
  const auto reduced = [&](ops::Reduce::Kind kind, ValueId value) {
    return b.op(ops::Reduce{kind, {1}}, {value}, b.graph.encoding(value));
  };
  expect_all_on_the_npu(
      b.finish({b.unary(Unary::kSoftsign, x), b.unary(Unary::kMish, x), b.op(ops::Unary{Unary::kCelu, 2}, {x}),
                reduced(ops::Reduce::Kind::kL1, x), reduced(ops::Reduce::Kind::kSumSquare, x),
                reduced(ops::Reduce::Kind::kL2, b.convert(x, u8()))}),
      1);
}

}  // namespace
}  // namespace npuc::testing
