#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

Graph one_abs() {
  GraphBuilder b;
  return b.finish({b.unary(Unary::kAbs, b.input({4}))});
}

TEST(Patch, RefusesAReplacementOfAnotherType) {
  const Rewrite wrong = [](const Graph& graph, const Node& node) -> RewriteResult {
    Patch patch(graph, node);
    return patch.replace(node.output(), patch.convert(node.input(), u8()));
  };
  EXPECT_THAT(
      refusal([&] { rewritten(one_abs(), wrong); }),
      ::testing::AllOf(HasSubstr("Abs 'Abs0'"), HasSubstr("would replace float32[4]"), HasSubstr("under-test")));
}

TEST(PassRunner, NamesARewriteThatNeverSettles) {
  const Rewrite restless = [](const Graph& graph, const Node& node) -> RewriteResult {
    return Patch(graph, node).rebuild(node, node.op, node.inputs);
  };
  EXPECT_THAT(refusal([&] { rewritten(one_abs(), restless); }),
              HasSubstr("does not settle at Abs 'Abs0' (in the pass under-test)"));
}

TEST(PassRunner, RefusesACycle) {
  const Rewrite circular = [](const Graph& graph, const Node& node) -> RewriteResult {
    if (node.op.is<ops::Tile>()) return kNoMatch;
    Patch patch(graph, node);
    return patch.replace(node.output(), patch.add(ops::Tile{{1}}, {node.output()}));
  };
  EXPECT_THAT(refusal([&] { rewritten(one_abs(), circular); }), HasSubstr("cycle"));
}

TEST(MergeViews, ComposesTransposesAndStopsAtARequantization) {
  GraphBuilder b;
  const ValueId x = b.input({2, 3, 4}, u8());
  const ValueId twice = b.transpose(b.transpose(x, {1, 2, 0}), {0, 2, 1});
  const ValueId coarse = b.op(ops::Reshape{{6, 4}}, {x}, u8(0.5F));

  const Outcome result = rewritten(b.finish({twice, b.reshape(coarse, {24})}), merge_views);

  EXPECT_EQ(result.only("Transpose").op.get<ops::Transpose>().permutation, (Ints{1, 0, 2}));
  EXPECT_EQ(result.count("Reshape"), 2);
}

TEST(FoldConstantView, AgreesWithTheKernelOnLargeAndBlockwiseWeights) {
  Encoding blocks = per_channel(int64_t{35} * 3 * 2, 1);
  blocks.block_size = 16;
  for (const MaybeEncoding& encoding : {MaybeEncoding(), MaybeEncoding(blocks)}) {
    GraphBuilder b;
    const ValueId weight = b.random({35, 40, 2}, encoding);
    const ValueId moved = b.op(ops::Transpose{{2, 1, 0}}, {weight});

    EXPECT_EQ(rewritten(b.finish({b.binary(Binary::kAdd, b.input({1}), moved)}), fold_constant_view).ops(), "Add");
  }
}

}  // namespace
}  // namespace npuc::testing
