#include "core/ir/ops/sampling.h"
#include "tests/target/trial.h"

namespace npuc::trials {
namespace {

using enum ops::Interpolation;
using enum ops::Resize::Coordinates;
using enum ops::Resize::Rounding;

Trial resize(ops::Resize op, const Operand& input = u8({1, 2, 4, 4})) {
  if (op.sizes.empty()) op.sizes = {1, 2, 8, 8};
  for (size_t axis = op.scales.size(); axis < op.sizes.size(); ++axis) {
    op.scales.push_back(static_cast<float>(op.sizes[axis]) / static_cast<float>(input.type.shape[axis]));
  }
  return {op, {input}};
}

}  // namespace

std::vector<Limit> resize_limits() {
  const Shape volume = {1, 2, 4, 4, 4};
  const ops::Resize trilinear{.sizes = {1, 2, 8, 8, 8}, .mode = kLinear};
  return {
      {"resize-axes", resize({.sizes = {1, 4, 8, 4}, .mode = kLinear, .channels_last = true}),
       resize({.sizes = {1, 4, 8, 4}, .mode = kLinear}), "[1,4,8,4]"},
      {"resize-scale", resize({.mode = kLinear}), resize({.scales = {1, 1, 2.125F, 2}, .mode = kLinear}), "2.125"},
      {"resize-coordinates", resize({.mode = kLinear, .coordinates = kAlignCorners}),
       resize({.mode = kLinear, .coordinates = kHalfPixelSymmetric}), "symmetric"},
      {"resize-filter", resize({.mode = kLinear}), resize({.mode = kLinear, .antialias = true}), "antialias"},
      {"resize-filter", resize({.mode = kCubic}), resize({.mode = kCubic, .exclude_outside = true}), "exclude_outside"},
      {"resize-filter", resize(trilinear, u8(volume)), resize(trilinear, f32(volume)), "rank 5"},
      {"resize-rounding", resize({.coordinates = kAsymmetric, .rounding = kFloor}),
       resize({.coordinates = kAsymmetric, .rounding = kRoundPreferCeil}), "asymmetric"},
      {"resize-rounding", resize({.rounding = kRoundPreferFloor}), resize({.rounding = kFloor}), "floor"},
      // Halving puts every position between two inputs.
      {"resize-rounding", resize({.sizes = {1, 2, 2, 2}, .rounding = kRoundPreferCeil}),
       resize({.sizes = {1, 2, 2, 2}, .rounding = kRoundPreferFloor}), "round_prefer_floor"},
      {"resize-rounding", resize({.coordinates = kAlignCorners}),
       resize({.sizes = {1, 2, 7, 7}, .coordinates = kAlignCorners}), "align_corners"},
  };
}

}  // namespace npuc::trials
