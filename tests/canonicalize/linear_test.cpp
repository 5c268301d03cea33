#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(MatmulToLinear, TakesAlphaBetaAndBothTransposes) {
  GraphBuilder b;
  const ValueId product =
      b.op(ops::MatMul{.transpose_a = true, .transpose_b = true}, {b.input({5, 3}), b.random({4, 5})});
  const ValueId addend = b.binary(Binary::kMul, b.random({1, 4}), b.scalar(2));

  EXPECT_EQ(
      canonicalized(b.finish({b.binary(Binary::kAdd, b.binary(Binary::kMul, product, b.scalar(0.5F)), addend)})).ops(),
      "Transpose FullyConnected");
}

TEST(MatmulToLinear, TheWeightsScalesFollowItsColumns) {
  GraphBuilder b;
  const ValueId y = b.op(ops::MatMul{}, {b.input({2, 3, 5}, u8()), b.random({5, 4}, per_channel(4, 1))}, u8());

  const Outcome result = canonicalized(b.finish({y}), 1);

  EXPECT_EQ(result.graph.encoding(result.only("FullyConnected").input(1)), per_channel(4, 0));
}

TEST(MatmulToLinear, LeavesActivationsAndBatchesOfWeights) {
  GraphBuilder b;
  const ValueId x = b.input({2, 3, 5});

  const Outcome result = canonicalized(
      b.finish({b.op(ops::MatMul{}, {x, b.input({5, 4})}), b.op(ops::MatMul{}, {x, b.random({2, 5, 4})})}));

  EXPECT_EQ(result.ops(), "MatMul MatMul");
  EXPECT_THAT(result.declined(), HasSubstr("batch of matrices"));
}

Outcome between_views(const Shape& input, const Shape& output) {
  GraphBuilder b;
  return canonicalized(
      b.finish({b.reshape(b.op(ops::MatMul{}, {b.reshape(b.input(input), {6, 4}), b.random({4, 5})}), output)}));
}

TEST(RemoveLinearViews, GoesOnlyWhereTheLastAxisStays) {
  EXPECT_EQ(between_views({2, 3, 4}, {2, 3, 5}).ops(), "FullyConnected");
  EXPECT_EQ(between_views({2, 3, 4}, {30}).ops(), "FullyConnected Reshape");
  EXPECT_THAT(between_views({2, 6, 2}, {2, 3, 5}).declined(), HasSubstr("changes the last axis"));
}

}  // namespace
}  // namespace npuc::testing
