#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(FoldQdq, AnOpBetweenPairsReadsAndWritesIntegers) {
  GraphBuilder b;
  const ValueId real = b.convert(b.input({8}, u8()), {});
  const ValueId y = b.convert(b.unary(Unary::kAbs, real), u8(0.01F, 0));

  const Outcome result = canonicalized(b.finish({y}));

  ASSERT_EQ(result.ops(), "Quantize Abs Dequantize");
  EXPECT_EQ(result.graph.origins(result.only("Abs").output()).at(0).name, "Abs2_out");
}

TEST(FoldQdq, ATensorAlsoReadInFloatIsNotQuantized) {
  GraphBuilder b;
  const ValueId real = b.unary(Unary::kAbs, b.input({8}));

  EXPECT_EQ(legalized(b.finish({b.convert(real, u8(0.5F)), real}), 0).ops(), "Abs Quantize Dequantize");
}

TEST(PropagateEncodings, CrossesViewsAndPoolsBothWays) {
  GraphBuilder b;
  const ValueId viewed = b.op(ops::Reshape{{1, 2, 6, 6}}, {b.input({72}, u8())});
  const ValueId conv = b.op(ops::Conv{ops::Window::plain(2)}, {viewed, b.random({3, 2, 3, 3}, per_channel(3, 0))});
  const ValueId pooled = b.op(ops::Pool{.kernel = {2, 2}, .window = ops::Window::plain(2)}, {conv});

  EXPECT_EQ(legalized(b.finish({b.op(ops::Reshape{{27}}, {pooled}, u8())})).ops(),
            "Quantize Reshape Conv MaxPool Reshape Dequantize");
}

TEST(PropagateEncodings, StopsAtAPadValueOffTheGrid) {
  GraphBuilder b;
  const ValueId y = b.op(ops::Pad{{1}, {1}, ops::Pad::Mode::kConstant, 0.123F}, {b.input({4}, u8())});

  EXPECT_EQ(legalized(b.finish({y}), 0).ops(), "Quantize Dequantize Pad");
}

Outcome on_bare_integers(const Op& op, const Encoding& read_as) {
  GraphBuilder b;
  const ValueId bare = b.op(op, {b.op(ops::Reinterpret{}, {b.input({2, 3}, u8())})});
  return legalized(b.finish({b.op(ops::Reinterpret{}, {bare}, read_as)}), 0);
}

TEST(FoldReinterpret, CarriesAnEncodingThroughMovesOfBareIntegers) {
  EXPECT_EQ(on_bare_integers(ops::Transpose{{1, 0}}, u8()).ops(), "Quantize Transpose Dequantize");
  EXPECT_EQ(on_bare_integers(ops::Transpose{{1, 0}}, u8(0.3F, 7)).count("Reinterpret"), 1);
  EXPECT_EQ(on_bare_integers(ops::Pad{{1, 0}, {0, 0}}, u8()).count("Reinterpret"), 2);
}

TEST(CastAsEncoding, ACameraFrameIsAQuantizedInput) {
  GraphBuilder b;
  const ValueId frame = b.op(ops::Cast{}, {b.transpose(b.input({1, 4, 4, 3}, DataType::kUInt8), {0, 3, 1, 2})});

  const Outcome result = legalized(b.finish({b.binary(Binary::kDiv, frame, b.scalar(255))}), 0);

  EXPECT_EQ(result.ops(), "Transpose Dequantize");
  EXPECT_EQ(result.graph.encoding(result.graph.inputs()[0].value), u8(1.0F / 255, 0));
}

}  // namespace
}  // namespace npuc::testing
