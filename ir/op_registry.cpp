#include "ir/op.h"
#include "ir/ops/conversion.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalization.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduction.h"
#include "ir/ops/sampling.h"
#include "ir/ops/shuffle.h"
#include "ir/ops/weighted.h"

namespace npuc {

std::span<const Op> all_ops() {
  // clang-format off
  static const std::vector<Op> kOps = {
      ops::Convert{}, ops::Reinterpret{}, ops::Cast{},
      ops::QuantizeLinear{}, ops::DequantizeLinear{}, ops::DynamicQuantizeLinear{},
      ops::Unary{}, ops::Binary{}, ops::Clamp{}, ops::Select{},
      ops::Gather{}, ops::GatherElements{}, ops::GatherNd{}, ops::ScatterElements{}, ops::ScatterNd{}, ops::OneHot{},
      ops::Reshape{}, ops::Transpose{}, ops::Concat{}, ops::Slice{}, ops::Pad{}, ops::Tile{}, ops::Expand{},
      ops::Trilu{},
      ops::BatchNorm{}, ops::GroupNorm{}, ops::LayerNorm{}, ops::LpNorm{}, ops::Lrn{},
      ops::Pool{},
      ops::Reduce{}, ops::ArgReduce{}, ops::TopK{}, ops::CumSum{}, ops::Softmax{},
      ops::Resize{}, ops::GridSample{}, ops::RoiAlign{}, ops::Stft{},
      ops::DepthToSpace{}, ops::SpaceToDepth{}, ops::ChannelShuffle{},
      ops::Conv{}, ops::ConvTranspose{}, ops::FullyConnected{}, ops::MatMul{},
  };
  // clang-format on
  return kOps;
}

}  // namespace npuc
