#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "tests/speed/sped_up.h"

namespace npuc::testing {
namespace {

constexpr int64_t kKeys = 128;
const Ints kSwap = {0, 1, 3, 2};

// The ways in which exporters make six heads of two. The last repeats them in turn, which is no grouping.
enum class Copy : uint8_t { kExpand, kTile, kConcat, kGather, kInTurn };

ValueId copied(GraphBuilder& b, ValueId x, Copy copy) {
  const MaybeEncoding encoding = b.graph.encoding(x);
  if (copy == Copy::kGather) return b.op(ops::Gather{1}, {x, b.integers({6}, {0, 0, 0, 1, 1, 1})}, encoding);
  if (copy == Copy::kInTurn) return b.op(ops::Tile{{1, 3, 1, 1}}, {x}, encoding);
  const ValueId one = b.reshape(x, {2, 1, kKeys, 4});
  const ValueId many = copy == Copy::kExpand ? b.op(ops::Expand{{2, 3, kKeys, 4}}, {one}, encoding)
                       : copy == Copy::kTile ? b.op(ops::Tile{{1, 3, 1, 1}}, {one}, encoding)
                                             : b.op(ops::Concat{1}, {one, one, one}, encoding);
  return b.reshape(many, {1, 6, kKeys, 4});
}

Outcome grouped_attention(Copy copy, const Shape& mask) {
  GraphBuilder b;
  ValueId keys = b.transpose(copied(b, b.input({1, 2, kKeys, 4}, u8()), copy), kSwap);
  keys = b.binary(Binary::kMul, keys, b.constant({}, {0.5F}, u8()), u8(0.03F));
  ValueId scores = b.op(ops::MatMul{}, {b.input({1, 6, 5, 4}, u8()), keys}, u8(0.1F));
  scores = b.binary(Binary::kAdd, b.input(mask, u8()), scores, u8(0.1F));
  scores = b.op(ops::Softmax{3}, {scores}, u8(1.0F / 256, 0));
  const ValueId result = b.op(ops::MatMul{}, {scores, copied(b, b.input({1, 2, kKeys, 4}, u8()), copy)}, u8(0.01F));
  const Target& target = find_target(kDefaultTarget);
  return sped_up(b.finish({result}), {speed::speed_pass("group", speed::group_queries, target),
                                      speed::speed_pass("keep", speed::keep_queries_grouped, target)});
}

Shape softmax_shape(const Outcome& outcome) { return outcome.graph.shape(outcome.only("Softmax").input()); }

TEST(GroupQueries, NoKeyHeadIsCopied) {
  for (const Copy copy : {Copy::kExpand, Copy::kTile, Copy::kConcat, Copy::kGather}) {
    const Outcome outcome = grouped_attention(copy, {kKeys});
    EXPECT_EQ(outcome.count("Expand") + outcome.count("Tile") + outcome.count("Concat") + outcome.count("Gather"), 0);
    EXPECT_EQ(softmax_shape(outcome), (Shape{1, 2, 15, kKeys}));
  }
}

TEST(GroupQueries, HeadsThatTakeTurnsAreNoGroup) {
  EXPECT_EQ(grouped_attention(Copy::kInTurn, {kKeys}).count("Tile"), 2);
}

TEST(GroupQueries, MasksFollowTheQueries) {
  EXPECT_EQ(softmax_shape(grouped_attention(Copy::kExpand, {5, kKeys})), (Shape{1, 2, 15, kKeys}));
  EXPECT_EQ(softmax_shape(grouped_attention(Copy::kExpand, {6, 5, kKeys})), (Shape{1, 2, 15, kKeys}));
  EXPECT_EQ(softmax_shape(grouped_attention(Copy::kExpand, {6, 1, kKeys})), (Shape{1, 6, 5, kKeys}));
}

// The ways in which exporters part [batch, tokens, 3 x heads x channels] into queries, keys and values by head.
enum class Parting : uint8_t { kSliceFirst, kPacked, kRankThree, kInterleaved };

struct Heads {
  Parting parting = Parting::kSliceFirst;
  int64_t batch = 1;
  Shape mask = {1};
  bool is_mixed = false;

  static constexpr int64_t kTokens = 16;
  static constexpr int64_t kCount = 3;
  static constexpr int64_t kChannels = 32;
  static constexpr int64_t kWidth = kCount * kChannels;

  ValueId part(GraphBuilder& b, ValueId x, int64_t which) const {
    if (parting == Parting::kPacked) {
      const ValueId all = b.transpose(b.reshape(x, {batch, kTokens, 3, kCount, kChannels}), {2, 0, 3, 1, 4});
      return b.op(ops::Gather{0}, {all, b.integers({}, {which - 3})}, u8());
    }
    x = b.op(ops::Slice::along(b.graph.shape(x), 2, which * kWidth, (which + 1) * kWidth), {x}, u8());
    if (parting == Parting::kRankThree) return b.transpose(b.reshape(x, {kTokens, kCount, kChannels}), {1, 0, 2});
    if (parting == Parting::kInterleaved)
      return b.transpose(b.reshape(x, {batch, kTokens, kChannels, kCount}), {0, 3, 1, 2});
    return b.transpose(b.reshape(x, {batch, kTokens, kCount, kChannels}), {0, 2, 1, 3});
  }

  Outcome split(bool always) const {
    GraphBuilder b;
    const bool is_short = parting == Parting::kRankThree;
    const ValueId x = b.input({batch, kTokens, 3 * kWidth}, u8());
    const ValueId queries = b.binary(Binary::kMul, part(b, x, 0), b.constant({}, {0.2F}, u8()), u8(0.01F));
    const ValueId keys = b.transpose(part(b, x, 1), is_short ? Ints{0, 2, 1} : kSwap);
    ValueId scores = b.op(ops::MatMul{}, {queries, keys}, u8(0.05F));
    scores = b.binary(Binary::kAdd, b.input(mask, u8()), scores, u8(0.05F));
    if (is_mixed) scores = b.op(ops::Convert{}, {scores}, u16(2e-4F));
    scores = b.op(ops::Softmax{is_short ? 2 : 3}, {scores}, is_mixed ? u16(1.0F / 65536, 0) : u8(1.0F / 256, 0));
    const ValueId mixed = b.op(ops::MatMul{}, {scores, part(b, x, 2)}, is_mixed ? u16() : u8(0.01F));
    const ValueId joined = b.transpose(mixed, is_short ? Ints{1, 0, 2} : Ints{0, 2, 1, 3});
    return sped_up(b.finish({b.reshape(joined, {batch, kTokens, kWidth})}),
                   [always](speed::Draft& draft, const Node& node) { return speed::split_heads(draft, node, always); });
  }
};

TEST(SplitHeads, EachSpellingGivesAProductForEachHead) {
  for (const Heads& heads : {Heads{Parting::kSliceFirst, 2}, Heads{Parting::kPacked, 2}, Heads{Parting::kPacked, 1},
                             Heads{Parting::kRankThree, 1, {3, 16, 16}}}) {
    const Outcome outcome = heads.split(true);
    EXPECT_EQ(outcome.count("Softmax"), 3);
    EXPECT_EQ(outcome.count("Transpose"), 3);  // The keys of each head.
  }
}

TEST(SplitHeads, HeadsThatAreNoRunsOfChannelsStay) {
  EXPECT_EQ(Heads{Parting::kInterleaved}.split(true).count("Softmax"), 1);
}

TEST(SplitHeads, SmallScoresOfOneWidthStayUnasked) { EXPECT_EQ(Heads{}.split(false).count("Softmax"), 1); }

TEST(SplitHeads, MasksFollowTheQueriesIntoRows) {
  for (const Shape& mask : {Shape{16}, Shape{16, 16}, Shape{3, 1, 16}, Shape{2, 1, 16, 16}, Shape{2, 3, 16, 1}})
    EXPECT_EQ((Heads{Parting::kSliceFirst, 2, mask, true}.split(false).count("Softmax")), 3);
}

Graph scores_of(int64_t queries, const Encoding& query, const Encoding& key, const Encoding& score) {
  GraphBuilder b;
  const ValueId keys = b.transpose(b.input({1, kKeys, 2, 4}, key), {0, 2, 3, 1});
  return b.finish({b.op(ops::MatMul{}, {b.input({1, 2, queries, 4}, query), keys}, score)});
}

bool has_keys_first(const Outcome& outcome) { return outcome.graph.shape(outcome.only("MatMul").input())[2] == kKeys; }

TEST(KeysFirst, IsForFewQueries) {
  EXPECT_TRUE(has_keys_first(sped_up(scores_of(2, u8(), u8(0.04F), u8(0.1F)), speed::put_keys_first)));
  EXPECT_FALSE(has_keys_first(sped_up(scores_of(64, u8(), u8(0.04F), u8(0.1F)), speed::put_keys_first)));
}

TEST(KeysFirst, NeedsSymmetricQueriesAt16Bits) {
  const Encoding symmetric = u16(2e-4F, 32768);
  EXPECT_TRUE(has_keys_first(sped_up(scores_of(1, symmetric, symmetric, u16(1e-3F)), speed::put_keys_first)));
  EXPECT_FALSE(has_keys_first(sped_up(scores_of(1, u16(), symmetric, u16(1e-3F)), speed::put_keys_first)));
}

TEST(KeysFirst, TheRepairOfA16BitProductFallsOnTheQueries) {
  const Outcome outcome = legalized(scores_of(1, u16(), u16(1e-4F), u16(4e-3F)));
  EXPECT_TRUE(has_keys_first(outcome));
  EXPECT_EQ(outcome.graph.encoding(outcome.only("MatMul").input()), u16(1e-4F));
}

}  // namespace
}  // namespace npuc::testing
