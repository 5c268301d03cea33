#include "core/ir/ops/movement.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(FoldConstants, AWeightKeepsItsIntegersThroughQDqTransposeAndSlice) {
  GraphBuilder b;
  const ValueId real = b.convert(b.convert(b.random({6, 5}), per_channel(6, 0)), {});
  const ValueId weight = b.op(ops::Slice::along({5, 6}, 1, 2, 5), {b.transpose(real, {1, 0})});

  const Outcome result = canonicalized(b.finish({b.op(ops::MatMul{}, {b.input({2, 5}, u8()), weight}, u8())}), 1);

  ASSERT_EQ(result.ops(), "Quantize FullyConnected Dequantize");
  const std::vector<float> scale = per_channel(6, 0).scale;
  EXPECT_EQ(result.graph.encoding(result.only("FullyConnected").input(1)),
            Encoding::per_axis(DataType::kInt8, {scale[2], scale[3], scale[4]}, 0));
}

TEST(FoldConstants, AConstantOutputIsDequantized) {
  GraphBuilder b;
  EXPECT_EQ(canonicalized(b.finish({b.random({4}, u8())})).ops(), "");
}

TEST(FoldConstants, DeclinesToBlowAScalarUp) {
  GraphBuilder b;
  const ValueId large = b.op(ops::Expand{{5, 1 << 20}}, {b.scalar(1)});
  const ValueId y = b.op(ops::Concat{0}, {large, b.input({1, 1 << 20})});

  const Outcome result = canonicalized(b.finish({b.op(ops::Slice{{4, 0}, {1, 1}, {2, 2}}, {y})}));

  EXPECT_THAT(result.declined(), HasSubstr("20.0 MiB"));
}

}  // namespace
}  // namespace npuc::testing
