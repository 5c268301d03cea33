#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(Layout, TransposesLandOnTheQuantizedSideOfTheEdges) {
  GraphBuilder b;
  const ValueId skip = b.conv(b.input({1, 3, 8, 8}, u8()), 4, u8());
  const ValueId joined = b.op(ops::Concat{1}, {skip, b.unary(Unary::kAbs, skip, u8())}, u8());

  const Outcome result = compiled(b.finish({b.conv(joined, 2, u8(0.2F))}), 2);

  EXPECT_EQ(result.ops(), "Quantize Transpose Conv Abs Concat Conv Transpose Dequantize");
  const Origin& origin = result.graph.origins(result.only("Abs").output()).at(0);
  EXPECT_EQ(origin, (Origin{"Abs2_out", {1, 4, 6, 6}, {0, 2, 3, 1}}));
}

TEST(Layout, CutsARegionWhereThatIsCheapest) {
  GraphBuilder b;
  const Shape shape = {1, 3, 6, 6};
  const ValueId sum = b.binary(Binary::kAdd, b.binary(Binary::kAdd, b.input(shape), b.input(shape)), b.input(shape));
  const ValueId x = b.binary(Binary::kMul, b.conv(b.input(shape), 3, {}, 1), sum);

  EXPECT_EQ(compiled(b.finish({b.conv(x, 2)})).count("Transpose"), 3)
      << "the three inputs are summed first, and transposed once";
}

TEST(Layout, AModelThatIsChannelsLastAlreadyNeedsNoTranspose) {
  for (const Shape& shape : {Shape{2, 9, 4}, Shape{1, 6, 7, 4}}) {
    GraphBuilder b;
    const int64_t last = std::ssize(shape) - 1;
    const ValueId conv = b.conv(b.transpose(b.input(shape), moving_axis(last + 1, last, 1)), 5);

    EXPECT_EQ(compiled(b.finish({b.transpose(b.unary(Unary::kTanh, conv), moving_axis(last + 1, 1, last))}))
                  .count("Transpose"),
              0);
  }
}

TEST(Layout, ALinearLayerTakesTheOrderOfTheFlattenedImage) {
  GraphBuilder b;
  const ValueId features = b.unary(Unary::kTanh, b.conv(b.input({2, 3, 6, 5}), 4));

  EXPECT_EQ(compiled(b.finish({b.op(ops::MatMul{}, {b.reshape(features, {2, 48}), b.random({48, 7})})})).ops(),
            "Transpose Conv Tanh Reshape FullyConnected");
}

TEST(Layout, AWidePreluKeepsItsSlopesLastThoughThatCostsTransposes) {
  GraphBuilder b;
  const ValueId y = b.binary(Binary::kPrelu, b.input({1, 3, 4, 5}, u16()), b.random({3, 1, 1}, u16()), u16());

  const Outcome result = compiled(b.finish({y}), 0);

  EXPECT_EQ(result.ops(), "Quantize Transpose PRelu Transpose Dequantize");
  EXPECT_EQ(result.said(Remark::Kind::kFallback), "");
}

TEST(NarrowInt64, OnlyTheEdgesStayWide) {
  GraphBuilder b;
  const ValueId ids = b.binary(Binary::kAdd, b.input({5}, DataType::kInt64), b.integers({}, {1}));
  const ValueId y = b.op(ops::ArgReduce{.axis = 1}, {b.op(ops::Gather{}, {b.random({3, 4}), ids})});

  EXPECT_EQ(compiled(b.finish({y})).ops(), "Cast Add Gather ArgMax Cast");
}

TEST(NarrowInt64, AValueThatDoesNotFitIsAnError) {
  const auto compile_with = [](Binary kind, int64_t constant) {
    GraphBuilder b;
    const ValueId x = b.binary(Binary::kAdd, b.input({5}, DataType::kInt64), b.integers({}, {1 << 20}));
    compiled(b.finish({b.binary(kind, x, b.integers({}, {constant}))}));
  };
  EXPECT_THAT(refusal([&] { compile_with(Binary::kAdd, int64_t{1} << 40); }),
              HasSubstr("Add 'Add1': the constant 1099511627776"));
  EXPECT_THAT(refusal([&] { compile_with(Binary::kMul, 1 << 20); }), HasSubstr("does not fit int32"));
  compile_with(Binary::kMin, INT64_MAX);
}

}  // namespace
}  // namespace npuc::testing
