#include <set>

#include "core/ir/naming.h"
#include "core/ir/ops/movement.h"
#include "core/ir/printer.h"
#include "core/ir/verifier.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

TEST(Op, EveryOpHasItsOwnNameAndSurvivesItsAttributes) {
  std::set<std::string_view> names;
  for (const Op& op : all_ops()) {
    EXPECT_TRUE(names.insert(op.name()).second) << op.name();
    EXPECT_EQ(Op::from_attributes(op.name(), op.attributes()), op);
    EXPECT_THROW(op.infer({}), Error) << op.name();
  }
}

TEST(Op, RefusesParametersThatItDoesNotKnow) {
  const auto with = [](const Attribute& attribute) {
    return refusal([&] { Op::from_attributes("Pad", {&attribute, 1}); });
  };
  EXPECT_THAT(with({"colour", true}), HasSubstr("no parameter 'colour'"));
  EXPECT_THAT(with({"mode", std::string("mirror")}), HasSubstr("unknown value 'mirror'"));
  EXPECT_THAT(with({"value", true}), HasSubstr("wrong type"));
}

TEST(Encoding, RoundsHalfToEvenAndSaturates) {
  const Encoding encoding = u8(0.5F, 10);
  EXPECT_EQ(encoding.quantize(0.25F), 10);
  EXPECT_EQ(encoding.quantize(0.75F), 12);
  EXPECT_EQ(encoding.quantize(-1e30F), 0);
  EXPECT_EQ(encoding.quantize(ops::Bounds::kInfinity), 255);
}

TEST(Encoding, AnAxisSurvivesAReshapeOnlyWhole) {
  EXPECT_EQ(reshaped(per_channel(4, 1), {6, 4, 2}, {2, 3, 4, 2}), per_channel(4, 2));
  EXPECT_EQ(reshaped(per_channel(4, 1), {6, 4, 2}, {6, 8}), std::nullopt);
  EXPECT_EQ(reshaped(per_channel(4, 1), {2, 4}, {4, 2}), std::nullopt);
}

TEST(Graph, RefusesANodeWhoseOperandsDoNotFit) {
  GraphBuilder b;
  EXPECT_THAT(refusal([&] { b.binary(Binary::kAdd, b.input({2, 3}), b.input({4})); }),
              HasSubstr("[2,3] and [4] do not broadcast"));
  EXPECT_THAT(refusal([&] { b.binary(Binary::kLess, b.input({2}), b.input({2}), u8()); }),
              HasSubstr("bool cannot be encoded"));
  EXPECT_THAT(refusal([&] { b.op(ops::Expand{{1 << 30, 1 << 30}}, {b.input({1})}); }), HasSubstr("over the limit"));
}

TEST(Graph, ALongChainNeedsNoRecursion) {
  Graph graph;
  const ValueId first = graph.add_input("x", {});
  ValueId last = first;
  for (int i = 0; i < 100'000; ++i) last = graph.add(ops::Unary{}, {last});
  graph.add_output("y", last);
  EXPECT_EQ(graph.sorted_nodes().size(), 100'000);

  graph.set_output(0, first);
  graph.compact();
  EXPECT_EQ(graph.node_count(), 0);
}

TEST(NameValues, EachOutputGetsAValueOfItsOwn) {
  GraphBuilder b;
  const ValueId x = b.input({2});
  const ValueId inner = b.unary(Unary::kNeg, x);
  b.graph.set_value_name(inner, "y0");
  const ValueId y = b.unary(Unary::kAbs, inner);
  Graph graph = b.finish({y, y, x});

  name_values(graph);

  verify(graph);
  EXPECT_EQ(to_string(graph),
            "input %0 'x0': float32[2]\n"
            "%1 'y0.1': float32[2] = Neg (%0)  # 'Neg0'\n"
            "%2 'y0': float32[2] = Abs (%1)  # 'Abs1'\n"
            "%3 'y1': float32[2] = Reshape shape=[2] (%2)  # 'Abs1'\n"
            "%4 'y2': float32[2] = Reshape shape=[2] (%0)\n"
            "output 'y0' = %2\noutput 'y1' = %3\noutput 'y2' = %4\n");
}

}  // namespace
}  // namespace npuc::testing
