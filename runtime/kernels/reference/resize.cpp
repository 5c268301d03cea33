#include "runtime/kernels/reference/resize.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

using Resize = ops::Resize;

// One axis of the op.
class Axis {
 public:
  Axis(const Resize& op, size_t axis, int64_t input_size)
      : op_(op), axis_(axis), size_(input_size), scale_(op.scales[axis]) {}

  bool is_unchanged() const {
    return op_.sizes[axis_] == size_ &&
           (is_cropped() ? op_.crop_begin[axis_] == 0 && op_.crop_end[axis_] == 1 : scale_ == 1);
  }

  bool is_extrapolated(int64_t position) const {
    if (!is_cropped() || is_unchanged()) return false;
    const float x = coordinate(position);
    return std::isnan(x) || x < 0 || x > static_cast<float>(size_ - 1);
  }

  int64_t nearest(int64_t position) const {
    if (is_unchanged()) return position;
    const double x = bounded_coordinate(position);
    double rounded = op_.rounding == Resize::Rounding::kFloor ? std::floor(x) : std::ceil(x);
    if (op_.rounding == Resize::Rounding::kRoundPreferFloor) rounded = std::ceil(x - 0.5);
    if (op_.rounding == Resize::Rounding::kRoundPreferCeil) rounded = std::floor(x + 0.5);
    return inside(static_cast<int64_t>(rounded));
  }

  Samples samples(int64_t position) const {
    const bool cubic = op_.mode == ops::Interpolation::kCubic;
    const double x = bounded_coordinate(position);
    // Antialiasing widens the filter. No scale that leaves an element is below the floor here.
    const double squeeze = op_.antialias ? std::clamp<double>(scale_, 0.25 / static_cast<double>(size_), 1) : 1;
    const double reach = (cubic ? 2 : 1) / squeeze;
    Samples result;
    double total = 0;
    for (auto i = static_cast<int64_t>(std::ceil(x - reach)); static_cast<double>(i) <= x + reach; ++i) {
      const double distance = (static_cast<double>(i) - x) * squeeze;
      const double weight = cubic ? cubic_weight(distance, op_.cubic_coefficient) : linear_weight(distance);
      if (weight == 0 || (op_.exclude_outside && i != inside(i))) continue;
      result.push_back({inside(i), static_cast<float>(weight)});
      total += weight;
    }
    for (Sample& sample : result) sample.weight = static_cast<float>(sample.weight / total);
    return result;
  }

 private:
  bool is_cropped() const { return op_.coordinates == Resize::Coordinates::kTfCropAndResize; }
  int64_t inside(int64_t index) const { return std::clamp<int64_t>(index, 0, size_ - 1); }

  // The specification's formulas, in float32: that decides which way a tie falls.
  float coordinate(int64_t position) const {
    const auto x = static_cast<float>(position);
    const auto from = static_cast<float>(size_);
    const auto to = static_cast<float>(op_.sizes[axis_]);
    const float half_pixel = (x + 0.5F) / scale_ - 0.5F;
    // clang-format off
    switch (op_.coordinates) {
      case Resize::Coordinates::kHalfPixel: return half_pixel;
      case Resize::Coordinates::kHalfPixelSymmetric: return from / 2 * (1 - to / (scale_ * from)) + half_pixel;
      case Resize::Coordinates::kPytorchHalfPixel: return to > 1 ? half_pixel : 0;
      case Resize::Coordinates::kAlignCorners: return to > 1 ? x * (from - 1) / (to - 1) : 0;
      case Resize::Coordinates::kAsymmetric: return x / scale_;
      case Resize::Coordinates::kTfHalfPixelForNn: return (x + 0.5F) / scale_;
      case Resize::Coordinates::kTfCropAndResize: break;
    }
    // clang-format on
    const float begin = op_.crop_begin[axis_];
    const float end = op_.crop_end[axis_];
    return to > 1 ? begin * (from - 1) + x * (end - begin) * (from - 1) / (to - 1) : 0.5F * (begin + end) * (from - 1);
  }

  // Far outside, every sample is the edge anyway.
  double bounded_coordinate(int64_t position) const {
    const double x = coordinate(position);
    return std::isnan(x) ? 0 : std::clamp(x, -2.0, static_cast<double>(size_) + 2);
  }

  const Resize& op_;
  size_t axis_;
  int64_t size_;
  float scale_;
};

// Each result adds its samples from first to last, in float32.
std::vector<float> interpolate(const float* values, const AroundAxis& around, const Axis& axis, int64_t size) {
  std::vector<float> results(around.outer * size * around.inner);
  for (int64_t position = 0; position < size; ++position) {
    const Samples samples = axis.samples(position);
    for (int64_t block = 0; block < around.outer; ++block) {
      float* to = &results[(block * size + position) * around.inner];
      for (const Sample sample : samples) {
        const float* from = values + (block * around.length + sample.index) * around.inner;
        for (int64_t i = 0; i < around.inner; ++i) to[i] += from[i] * sample.weight;
      }
    }
  }
  return results;
}

// Interpolates one axis at a time, from the last to the first. A last copy picks the nearest elements instead, if that
// is the mode, and fills in what is extrapolated.
void resize(const Resize& op, const Call& call) {
  const bool nearest = op.mode == ops::Interpolation::kNearest;
  Shape shape = call.input().shape();
  const void* values = call.input().data;
  std::vector<float> interpolated;
  std::vector<Ints> sources(shape.size());
  for (size_t index = shape.size(); index-- > 0;) {
    const Axis axis(op, index, shape[index]);
    for (int64_t position = 0; position < op.sizes[index]; ++position) {
      const int64_t source = nearest ? axis.nearest(position) : position;
      sources[index].push_back(axis.is_extrapolated(position) ? kOutside : source);
    }
    if (nearest || axis.is_unchanged()) continue;
    interpolated = interpolate(static_cast<const float*>(values), AroundAxis::of(shape, static_cast<int64_t>(index)),
                               axis, op.sizes[index]);
    values = interpolated.data();
    shape[index] = op.sizes[index];
  }
  copy_mapped(values, shape, sources, element_of(*call.output().type, op.extrapolation_value), call.output().data);
}

}  // namespace

std::vector<Samples> resize_samples(const Resize& op, size_t axis, int64_t input_size) {
  const Axis along(op, axis, input_size);
  std::vector<Samples> samples(along.is_unchanged() ? 0 : op.sizes[axis]);
  for (int64_t position = 0; position < std::ssize(samples); ++position) samples[position] = along.samples(position);
  return samples;
}

void add_resize(Kernels& kernels) { kernels.plain.add(resize); }

}  // namespace npuc::kernels::reference
