#include "core/ir/ops/shuffle.h"

#include "core/ir/ops/checks.h"
#include "core/support/checked.h"

namespace npuc::ops {
namespace {

Image expect_blocks(Operands operands, int64_t block, bool channels_last) {
  expect_count(operands, 1);
  expect_rank(operands[0], 4, 4);
  require(block >= 1, "the block size is {} and must be positive", block);
  return Image::of(operands[0], channels_last);
}

}  // namespace

void DepthToSpace::fields(Fields& field) {
  field("block", block);
  field("depth_first", depth_first);
  field("channels_last", channels_last);
}

Types DepthToSpace::infer(Operands operands) const {
  Image image = expect_blocks(operands, block, channels_last);
  const int64_t area = checked_mul(block, block);
  require(image.channels % area == 0, "blocks of {0} x {0} do not divide {1} channels", block, image.channels);
  image.channels /= area;
  for (int64_t& size : image.spatial) size = checked_mul(size, block);
  return {{operands[0].dtype, image.shape(channels_last)}};
}

void SpaceToDepth::fields(Fields& field) {
  field("block", block);
  field("channels_last", channels_last);
}

Types SpaceToDepth::infer(Operands operands) const {
  Image image = expect_blocks(operands, block, channels_last);
  for (int64_t& size : image.spatial) {
    require(size % block == 0, "blocks of {} do not divide a side of {}", block, size);
    size /= block;
    image.channels = checked_mul(image.channels, block);
  }
  return {{operands[0].dtype, image.shape(channels_last)}};
}

void ChannelShuffle::fields(Fields& field) {
  field("groups", groups);
  field("channels_last", channels_last);
}

Types ChannelShuffle::infer(Operands operands) const {
  expect_count(operands, 1);
  const int64_t channels = Image::of(operands[0], channels_last).channels;
  require(groups >= 1 && groups <= channels && channels % groups == 0, "{} groups do not divide {} channels", groups,
          channels);
  return {operands[0]};
}

}  // namespace npuc::ops
