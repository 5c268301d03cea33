#include "canonicalize/rewrites.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

Outcome around(const Op& op, const MaybeEncoding& before = {}, const MaybeEncoding& after = {}) {
  GraphBuilder b;
  const ValueId x = b.unary(Unary::kAbs, b.input({3, 3}, before), before);
  return canonicalized(b.finish({b.unary(Unary::kNeg, b.op(op, {x}, after), after)}));
}

TEST(RemoveCopy, RemovesEachOpThatDoesNothing) {
  for (const Op& op : std::vector<Op>{ops::Reshape{{3, 3}}, ops::Transpose{{0, 1}}, ops::Cast{}, ops::Expand{{3, 3}},
                                      ops::Tile{{1, 1}}, ops::Slice::along({3, 3}, 0, 0, 3), ops::Pad{{0, 0}, {0, 0}},
                                      ops::Concat{1}}) {
    EXPECT_EQ(around(op).ops(), "Abs Neg") << op.name();
    EXPECT_EQ(around(op, u8(), u8()).ops(), "Quantize Abs Neg Dequantize") << op.name();
    EXPECT_EQ(around(op, u8(), u8(0.001F)).ops(), "Quantize Abs Convert Neg Dequantize") << op.name();
  }
}

TEST(RemoveCopy, KeepsWhatMovesElementsWithinTheSameShape) {
  EXPECT_EQ(around(ops::Transpose{{1, 0}}).ops(), "Abs Transpose Neg");
  EXPECT_EQ(around(ops::Slice{{2, 0}, {-1, 1}, {3, 3}}).ops(), "Abs Slice Neg");
}

TEST(RemoveCopy, KeepsCopiesAtTheEdgesOnRequest) {
  GraphBuilder b;
  const ValueId inner = b.reshape(b.unary(Unary::kAbs, b.reshape(b.input({4}), {4})), {4});
  const Graph graph = b.finish({b.reshape(b.unary(Unary::kNeg, inner), {4})});

  EXPECT_EQ(compiled(graph, 0, {.keep_io_copies = true}).ops(), "Reshape Abs Neg Reshape");
  EXPECT_EQ(compiled(graph).ops(), "Abs Neg");
}

TEST(RemoveCopy, TheDqQPairStaysWhenItsPassIsDisabled) {
  GraphBuilder b;
  const Graph graph = b.finish({b.unary(Unary::kAbs, b.reshape(b.input({4}, u8()), {4}), u8())});

  EXPECT_EQ(compiled(graph, 0, {.disabled_passes = {"remove-dq-q"}}).ops(), "Quantize Convert Abs Dequantize");
}

TEST(RemoveNanGuard, GoesOnlyAfterAQuantizedTensor) {
  const auto ops_with = [](const MaybeEncoding& encoding) {
    GraphBuilder b;
    const ValueId x = b.input({4}, encoding);
    return canonicalized(b.finish({b.op(ops::Select{}, {b.unary(Unary::kIsNan, x), b.scalar(0), x}, encoding)})).ops();
  };
  EXPECT_EQ(ops_with(u8()), "Quantize Dequantize");
  EXPECT_EQ(ops_with({}), "IsNaN Where");
}

}  // namespace
}  // namespace npuc::testing
