#include "core/ir/op.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/shuffle.h"
#include "core/ir/ops/weighted.h"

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
