#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduction.h"
#include "ir/ops/sampling.h"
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
