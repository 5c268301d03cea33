#include <algorithm>
#include <random>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "tests/speed/sped_up.h"

namespace npuc::testing {
namespace {

using Mode = ops::Pad::Mode;

Outcome folded(const Graph& graph, int64_t rows = 8) {
  const auto run = [rows](Graph& current, Report& report) {
    return speed::time_into_rows(current, report, find_target(kDefaultTarget), rows);
  };
  return sped_up(graph, {Pass{"time-into-rows", run}});
}

// The heights at which the nodes of one op work.
Ints heights(const Outcome& outcome, std::string_view label) {
  Ints found;
  for (const NodeId id : outcome.graph.sorted_nodes()) {
    const Node& node = outcome.graph.node(id);
    if (node.op.label() == label) found.push_back(outcome.graph.shape(node.input())[2]);
  }
  return found;
}

ops::Window window(int64_t stride, int64_t dilation, int64_t before, int64_t after) {
  return {{1, stride}, {1, dilation}, {0, before}, {0, after}};
}

// Layers on [N, C, 1, T], each result under an encoding of its own.
struct Layers : GraphBuilder {
  explicit Layers(int width = 8) : bits(width) {}

  MaybeEncoding next() {
    const auto step = static_cast<float>(graph.node_count() % 5);
    if (bits == 0) return std::nullopt;
    return bits == 8 ? u8(0.03F + 0.002F * step, 120) : u16(1e-4F + 1e-5F * step, 30000);
  }
  ValueId signal(int64_t channels, int64_t length, int64_t batch = 1) {
    return input({batch, channels, 1, length}, next());
  }
  int64_t channels(ValueId x) const { return graph.shape(x)[1]; }
  int64_t length(ValueId x) const { return graph.shape(x)[3]; }
  ValueId weight(const Shape& shape, int64_t axis) {
    return random(shape, bits > 0 ? MaybeEncoding(per_channel(shape[axis], axis)) : std::nullopt);
  }
  ValueId conv(ValueId x, int64_t outputs, int64_t taps, const ops::Window& slide, int64_t groups = 1) {
    return op(ops::Conv{slide, groups}, {x, weight({outputs, channels(x) / groups, 1, taps}, 0)}, next());
  }
  ValueId same(ValueId x) { return conv(x, channels(x), 3, window(1, 1, 1, 1)); }
  ValueId deconv(ValueId x, int64_t outputs, int64_t taps, const ops::Window& slide, int64_t extra = 0) {
    return op(ops::ConvTranspose{slide, {0, extra}}, {x, weight({channels(x), outputs, 1, taps}, 1)}, next());
  }
  ValueId move(Op moving, ValueId x) { return op(std::move(moving), {x}, graph.encoding(x)); }
  ValueId pad(ValueId x, int64_t before, int64_t after, Mode mode, float value = 0) {
    return move(ops::Pad{{0, 0, 0, before}, {0, 0, 0, after}, mode, value}, x);
  }
  ValueId cut(ValueId x, int64_t axis, int64_t begin, int64_t end) {
    return move(ops::Slice::along(graph.shape(x), axis, begin, end), x);
  }

  int bits;
};

TEST(TimeIntoRows, AStackStaysFoldedThroughResidualsAndChangesOfRate) {
  Layers b;
  ValueId x = b.conv(b.signal(4, 128), 6, 4, window(2, 1, 1, 1));
  x = b.binary(Binary::kAdd, x, b.conv(b.unary(Unary::kTanh, x, b.next()), 6, 3, window(1, 5, 10, 0)), b.next());
  x = b.same(b.deconv(x, 1, 8, window(4, 1, 2, 2)));
  const Outcome outcome = folded(b.finish({x}));
  EXPECT_EQ(heights(outcome, "Conv"), (Ints{8, 8, 8}));
  EXPECT_EQ(heights(outcome, "ConvTranspose"), Ints{8});
  EXPECT_EQ(heights(outcome, "Tanh"), Ints{8});
  EXPECT_EQ(heights(outcome, "Add"), Ints{8});
}

TEST(TimeIntoRows, AnOverlapMaySpanSeveralRows) {
  for (const int64_t channels : {3, 32}) {
    Layers b;
    const ValueId x =
        b.conv(b.conv(b.signal(channels, 70), channels, 2, window(1, 50, 50, 0)), 2, 5, window(1, 9, 18, 18));
    EXPECT_EQ(heights(folded(b.finish({x})), "Conv"), (Ints{8, 8}));
  }
}

TEST(TimeIntoRows, ACacheJoinsTheFirstRowAndIsCutFromTheLast) {
  Layers b;
  const ValueId cache = b.signal(3, 4);
  const ValueId joined = b.op(ops::Concat{3}, {cache, b.same(b.signal(3, 64))}, b.next());
  const Outcome outcome = folded(b.finish({b.conv(joined, 3, 5, window(1, 1, 0, 0)), b.cut(joined, 3, 64, 68)}));
  EXPECT_EQ(heights(outcome, "Conv"), (Ints{8, 8}));
  for (const NodeId id : outcome.graph.sorted_nodes())
    EXPECT_NE(outcome.graph.shape(outcome.graph.node(id).output()).back(), 68);
}

TEST(TimeIntoRows, LayersOnTokensBetweenConvolutionsFollow) {
  Layers b;
  ValueId x = b.transpose(b.reshape(b.same(b.signal(4, 64)), {1, 4, 64}), {0, 2, 1});
  x = b.op(ops::LayerNorm{2}, {x, b.random({4}, u8(0.01F))}, b.next());
  x = b.op(ops::FullyConnected{}, {x, b.weight({6, 4}, 0)}, b.next());
  x = b.binary(Binary::kMul, x, b.random({64, 6}, u8(0.01F)), b.next());
  const Outcome outcome = folded(b.finish({b.same(b.reshape(b.transpose(x, {0, 2, 1}), {1, 6, 1, 64}))}));
  EXPECT_EQ(outcome.graph.shape(outcome.only("LayerNorm").input()), (Shape{1, 8, 8, 4}));
}

TEST(TimeIntoRows, StatisticsOverTimeNeverCountJunk) {
  for (const int64_t length : {64, 67}) {
    Layers b;
    ValueId x = b.same(b.signal(4, length));
    x = b.op(ops::GroupNorm{4}, {x, b.random({4}, u8(0.01F)), b.random({4}, u8(0.01F))}, b.next());
    const ValueId mean = b.op(ops::Reduce{ops::Reduce::Kind::kMean, {3}}, {x}, b.next());
    const Outcome outcome = folded(b.finish({b.same(b.binary(Binary::kMul, x, mean, b.next()))}));
    EXPECT_EQ(heights(outcome, "ReduceMean"), Ints{length == 64 ? 8 : 1});
    EXPECT_EQ(heights(outcome, "Conv"), (Ints{8, 8}));
  }
}

TEST(TimeIntoRows, APinnedNodeStaysAsItIs) {
  Layers b;
  const ValueId pinned = b.same(b.same(b.signal(4, 64)));
  b.graph.pin_to_cpu(b.graph.producer(pinned)->id, "it is wanted there");
  EXPECT_EQ(heights(folded(b.finish({b.same(pinned)})), "Conv"), (Ints{8, 1, 8}));
}

TEST(TimeIntoRows, AnAverageThatLeavesOutItsPaddingStaysAsItIs) {
  Layers b(0);
  const ops::Pool pool{ops::Pool::Kind::kAverage, {1, 3}, window(1, 1, 1, 1)};
  EXPECT_EQ(heights(folded(b.finish({b.op(pool, {b.same(b.signal(4, 64))})})), "AveragePool"), Ints{1});
}

TEST(TimeIntoRows, OnlyAStackThatGainsIsFoldedUnasked) {
  for (const int64_t length : {40, 4096}) {
    Layers b;
    const Outcome outcome = folded(b.finish({b.same(b.signal(32, length))}), 0);
    EXPECT_EQ(heights(outcome, "Conv")[0] > 1, length == 4096);
  }
}

class RandomStack : public Layers {
 public:
  explicit RandomStack(unsigned seed) : Layers(8 * static_cast<int>(seed % 3)), random_(seed) {}

  int64_t pick(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }

  ValueId any_layer(ValueId x) {
    const int64_t taps = pick(1, 7);
    const int64_t stride = length(x) > 130 ? pick(1, 4) : 1;
    const int64_t dilation = stride == 1 ? pick(1, 4) : 1;
    const ops::Window slide = window(stride, dilation, pick(0, (taps - 1) * dilation), pick(0, (taps - 1) * dilation));
    const int64_t before = pick(0, taps - 1);
    const int64_t after = pick(0, taps - 1);
    switch (pick(0, 11)) {
      case 0:
        return conv(x, channels(x), taps, slide, channels(x));
      case 1:
        return deconv(x, pick(1, 3), taps, window(length(x) < 150 ? pick(2, 4) : 2, 1, before, after),
                      after > 0 ? pick(0, 1) : 0);
      case 2:
        return move(ops::Pool{ops::Pool::Kind::kMax, {1, taps}, window(stride, 1, before, after), pick(0, 1) == 1}, x);
      case 3:
        return op(ops::Pool{ops::Pool::Kind::kAverage, {1, taps}, window(stride, 1, before, after), false, true}, {x},
                  next());
      case 4:
        return pad(x, before, after, std::array{Mode::kConstant, Mode::kReflect, Mode::kEdge}[pick(0, 2)]);
      case 5:
        return pad(x, before, after, Mode::kConstant, 0.5F);
      case 6:
        return op(ops::Slice::along(graph.shape(x), 3, before, length(x) - after), {x}, next());
      case 7:
        return op(ops::Concat{3}, {signal(channels(x), taps, graph.shape(x)[0]), x, cut(x, 3, before, before + 2)},
                  next());
      case 8:
        return binary(Binary::kAdd, x, same(x), next());
      case 9:
        return cut(op(ops::Concat{1}, {x, same(x)}, next()), 1, 1, channels(x) + 1);
      case 10:
        return move(ops::Resize{.sizes = {graph.shape(x)[0], channels(x), 1, 2 * length(x)}, .scales = {1, 1, 1, 2}},
                    x);
      default:
        return conv(x, pick(0, 5) == 0 ? 32 : pick(1, 4), taps, slide);
    }
  }

 private:
  std::mt19937 random_;
};

TEST(TimeIntoRows, RandomStacksKeepTheirBits) {
  constexpr int kStacks = 600;
  int wholly_folded = 0;
  for (unsigned seed = 0; seed < kStacks && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomStack b(seed);
    std::vector<ValueId> values = {
        b.same(b.signal(b.pick(1, 3), b.pick(0, 1) == 0 ? b.pick(100, 700) : 192, b.pick(1, 2)))};
    for (int layer = 0; layer < 4 && b.length(values.back()) > 30; ++layer)
      values.push_back(b.any_layer(values.back()));
    const ValueId last = b.same(values.back());
    const Outcome outcome =
        folded(b.finish({values[0], last, values[b.pick(0, std::ssize(values) - 1)]}), 1 << b.pick(1, 4));
    wholly_folded += std::ranges::min(heights(outcome, "Conv")) > 1 ? 1 : 0;
  }
  EXPECT_GT(wholly_folded, kStacks * 3 / 4);
}

}  // namespace
}  // namespace npuc::testing
