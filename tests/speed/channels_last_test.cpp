#include "core/ir/ops/movement.h"
#include "tests/speed/sped_up.h"

namespace npuc::testing {
namespace {

ValueId pointwise(GraphBuilder& b, ValueId x) {
  return b.op(ops::Conv{ops::Window::plain(2)}, {x, b.random({4, 4, 1, 1}, per_channel(4, 0))}, u8(0.05F));
}

TEST(ChannelsLast, ASequenceIsTransposedBeforeItIsLiftedForOneKernel) {
  for (const int64_t batch : {1, 2}) {
    for (const bool has_residual : {false, true}) {
      GraphBuilder b;
      const ValueId x = b.reshape(b.input({batch, 4, 9}, u8()), {batch, 4, 1, 9});
      const ValueId y = has_residual ? b.binary(Binary::kAdd, x, pointwise(b, x), u8(0.1F)) : pointwise(b, x);
      EXPECT_EQ(sped_up(b.finish({y}), speed::lift_channels_last).count("Transpose"), has_residual ? 0 : 2);
    }
  }
}

TEST(ChannelsLast, OnlyAnEluBetweenKernelsIsTransposed) {
  for (const bool is_between : {false, true}) {
    GraphBuilder b;
    const ValueId x = b.unary(Unary::kElu, pointwise(b, b.input({1, 4, 3, 5}, u8())), u8(0.03F));
    const Outcome outcome = sped_up(b.finish({is_between ? pointwise(b, x) : x}), speed::elu_channels_last);
    EXPECT_EQ(outcome.graph.shape(outcome.only("Elu").input()).back(), is_between ? 4 : 5);
  }
}

}  // namespace
}  // namespace npuc::testing
