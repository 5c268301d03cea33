// Rules for Resize. HTP's resize ops take neither scales nor a rounding mode, and Qualcomm's compiler drops both
// without a word. So these rules ask whether HTP would read the same positions as ONNX does.

#include <array>
#include <cmath>
#include <numeric>

#include "core/ir/ops/sampling.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

using Coordinates = ops::Resize::Coordinates;
using Rounding = ops::Resize::Rounding;

Finding resized_batch_or_channels(const Candidate& c) {
  const auto& resize = c.op<ops::Resize>();
  const Shape& from = c.input().shape;
  const auto keeps = [&](size_t axis) { return from[axis] == resize.sizes[axis] && resize.scales[axis] == 1; };
  const bool legal = from.size() >= 3 && keeps(0) && keeps(resize.channels_last ? from.size() - 1 : 1);
  return found_if(!legal, "{} to {}", to_string(from), to_string(resize.sizes));
}

Finding inexact_scale(const Candidate& c) {
  const auto& resize = c.op<ops::Resize>();
  for (size_t axis = 0; axis < resize.sizes.size(); ++axis) {
    const int64_t from = c.input().shape[axis];
    const double ratio = static_cast<double>(resize.sizes[axis]) / static_cast<double>(from);
    if (std::abs(resize.scales[axis] - ratio) > 1e-6 * ratio) {
      return fmt::format("scale {} from {} to {}", resize.scales[axis], from, resize.sizes[axis]);
    }
  }
  return std::nullopt;
}

Finding unsupported_coordinates(const Candidate& c) {
  const Coordinates mode = c.op<ops::Resize>().coordinates;
  const bool legal = mode == Coordinates::kHalfPixel || mode == Coordinates::kPytorchHalfPixel ||
                     mode == Coordinates::kAlignCorners || mode == Coordinates::kAsymmetric;
  return found_if(!legal, "{}", name_of(mode));
}

Finding unsupported_filter(const Candidate& c) {
  const auto& resize = c.op<ops::Resize>();
  if (resize.antialias) return "antialias";
  if (resize.mode == ops::Interpolation::kCubic) {
    if (resize.exclude_outside) return "cubic with exclude_outside";
    return found_if(c.input().rank() != 4, "cubic at rank {}", c.input().rank());
  }
  return found_if(resize.mode == ops::Interpolation::kLinear && c.input().rank() == 5 && !c.is_quantized(),
                  "linear at rank 5 in float");
}

// Whether some output position lies exactly between two inputs. Position x maps to (2x + 1) from / (2 to) - 1/2 with
// half pixels, and to x (from - 1) / (to - 1) with aligned corners.
bool has_tie(Coordinates coordinates, int64_t from, int64_t to) {
  if (coordinates == Coordinates::kAlignCorners) return to > 1 && (to - 1) / std::gcd(from - 1, to - 1) % 2 == 0;
  return from / std::gcd(from, to) % 2 == 0;
}

bool picks_as_htp_does(const ops::Resize& resize, const Shape& from) {
  if (resize.coordinates == Coordinates::kAsymmetric) return resize.rounding == Rounding::kFloor;
  const bool ties_go_up = resize.rounding == Rounding::kRoundPreferCeil;
  if (!ties_go_up && resize.rounding != Rounding::kRoundPreferFloor) return false;
  if (from.size() != 4 && !(ties_go_up && resize.coordinates == Coordinates::kAlignCorners)) return false;
  if (ties_go_up && resize.coordinates == Coordinates::kHalfPixel) return true;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (has_tie(resize.coordinates, from[axis], resize.sizes[axis])) return false;
  }
  return true;
}

Finding unsupported_rounding(const Candidate& c) {
  const auto& resize = c.op<ops::Resize>();
  return found_if(resize.mode == ops::Interpolation::kNearest && !picks_as_htp_does(resize, c.input().shape),
                  "{} with {}, from {} to {}", name_of(resize.rounding), name_of(resize.coordinates),
                  to_string(c.input().shape), to_string(resize.sizes));
}

constexpr auto kResizeRules = std::to_array<Rule>({
    {.id = "resize-axes",
     .ops = "Resize",
     .requirement = "Resize keeps the batch and the channels, at rank 3 or more",
     .advice = "Reshape so that only spatial axes change",
     .check = resized_batch_or_channels,
     .remedy = Remedy::kWorkaround},
    {.id = "resize-scale",
     .ops = "Resize",
     .requirement = "Each scale is the output size over the input size",
     .advice = "Give sizes instead of scales",
     .check = inexact_scale,
     .remedy = Remedy::kWorkaround},
    {.id = "resize-coordinates",
     .ops = "Resize",
     .requirement = "The coordinates are half_pixel, pytorch_half_pixel, align_corners or asymmetric",
     .advice = "Use one of those",
     .check = unsupported_coordinates,
     .remedy = Remedy::kWorkaround},
    {.id = "resize-filter",
     .ops = "Resize",
     .requirement = "There is no antialiasing, cubic is 2-D without exclude_outside, and 3-D linear is quantized",
     .advice = "Use plain linear or nearest resizing",
     .check = unsupported_filter,
     .remedy = Remedy::kWorkaround},
    {.id = "resize-rounding",
     .ops = "Resize",
     .requirement = "Nearest picks the element that HTP picks: floor with asymmetric coordinates, or in 2-D the "
                    "closest, where no tie would go another way",
     .advice = "Use nearest_mode floor with asymmetric coordinates",
     .check = unsupported_rounding,
     .remedy = Remedy::kWorkaround},
});

}  // namespace

std::span<const Rule> resize_rules() { return kResizeRules; }

}  // namespace npuc
