#include "core/ir/ops/movement.h"
#include "core/ir/ops/shuffle.h"
#include "tests/speed/sped_up.h"

namespace npuc::testing {
namespace {

Outcome unshuffled(const Graph& graph) {
  const Target& target = find_target(kDefaultTarget);
  return sped_up(graph, {speed::speed_pass("weights", speed::shuffle_into_weights, target),
                         speed::speed_pass("conv", speed::shuffle_as_conv, target)});
}

ValueId channels(GraphBuilder& b, ValueId x, int64_t begin, int64_t end) {
  return b.op(ops::Slice::along(b.graph.shape(x), 1, begin, end), {x}, b.graph.encoding(x));
}

TEST(ChannelMoves, AShuffleNetBlockIsTwoConvolutions) {
  for (const MaybeEncoding& encoding : {MaybeEncoding(), MaybeEncoding(u8()), MaybeEncoding(u16())}) {
    GraphBuilder b;
    const ValueId x = b.op(ops::ChannelShuffle{2}, {b.input({1, 12, 4, 5}, encoding)}, encoding);
    const ValueId weight = b.random({6, 6, 1, 1}, encoding ? MaybeEncoding(u8(0.004F, 90)) : std::nullopt);
    const ValueId branch = b.op(ops::Conv{ops::Window::plain(2)}, {channels(b, x, 6, 12), weight}, encoding);
    const Outcome outcome = unshuffled(b.finish({b.op(ops::Concat{1}, {channels(b, x, 0, 6), branch}, encoding)}));
    EXPECT_EQ(outcome.count("ChannelShuffle") + outcome.count("Slice"), 0);
    EXPECT_EQ(outcome.count("Conv"), 2);
  }
}

TEST(ChannelMoves, AWholeShuffleGoesIntoAnyKernel) {
  GraphBuilder b;
  const ValueId x = b.op(ops::ChannelShuffle{3}, {b.input({1, 12, 4, 5}, u8())}, u8());
  const ValueId y = b.op(ops::Conv{ops::Window::plain(2)}, {x, b.random({4, 12, 3, 3}, per_channel(4, 0))}, u8(0.1F));
  EXPECT_EQ(unshuffled(b.finish({y})).ops(), "Quantize Conv Dequantize");
}

TEST(ChannelMoves, APlainSliceStays) {
  GraphBuilder b;
  const ValueId x = channels(b, b.input({1, 12, 4, 5}, u8()), 3, 9);
  EXPECT_EQ(unshuffled(b.finish({b.conv(x, 4, u8(0.1F))})).count("Slice"), 1);
}

}  // namespace
}  // namespace npuc::testing
