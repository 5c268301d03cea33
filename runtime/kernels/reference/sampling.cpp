#include "core/ir/ops/sampling.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/interpolation.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

using GridSample = ops::GridSample;

// The samples of an image, from those along its leading axes and those along the next one.
Samples crossed(const Samples& leading, const Samples& next, int64_t next_size) {
  Samples result;
  for (const Sample a : leading) {
    for (const Sample b : next) result.push_back({a.index * next_size + b.index, a.weight * b.weight});
  }
  return result;
}

void add_pixels(const float* image, const Samples& pixels, int64_t channels, float* sums) {
  for (const Sample pixel : pixels) {
    for (int64_t c = 0; c < channels; ++c) sums[c] += image[pixel.index * channels + c] * pixel.weight;
  }
}

double reflected(double x, double least, double most) {
  if (x >= least && x <= most) return x;
  const double range = most - least;
  if (range == 0) return least;
  const double phase = std::fmod(std::abs(x - least), 2 * range);
  return least + (phase <= range ? phase : 2 * range - phase);
}

Samples grid_samples(const GridSample& op, float normalized, int64_t size) {
  constexpr double kFarOutside = 0x1p40;
  const auto length = static_cast<float>(size);
  const double last = length - 1;
  const double margin = op.align_corners ? 0 : 0.5;
  const auto padded = [&](double x) {
    if (op.padding == GridSample::Padding::kZeros || (x >= -margin && x <= last + margin)) return x;
    return op.padding == GridSample::Padding::kBorder ? std::clamp(x, 0.0, last) : reflected(x, -margin, last + margin);
  };

  double x = op.align_corners ? (normalized + 1) / 2 * (length - 1) : ((normalized + 1) * length - 1) / 2;
  if (std::isnan(x)) return {{0, static_cast<float>(x)}};
  x = std::clamp(x, -kFarOutside, kFarOutside);
  x = padded(op.mode == ops::Interpolation::kNearest ? std::nearbyint(x) : x);

  const bool cubic = op.mode == ops::Interpolation::kCubic;
  Samples samples;
  for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); ++step) {
    const double at = std::floor(x) + step;
    const double weight = cubic ? cubic_weight(at - x, -0.75) : linear_weight(at - x);
    const auto index = static_cast<int64_t>(padded(at));
    if (weight != 0 && index >= 0 && index < size) samples.push_back({index, static_cast<float>(weight)});
  }
  return samples;
}

void grid_sample(const GridSample& op, const Call& call) {
  const Shape& shape = call.input().shape();
  const int64_t axes = std::ssize(shape) - 2;
  const int64_t channels = shape.back();
  const int64_t points = call.input(1).type->elements() / axes;
  auto* results = call.output().as<float>();
  std::fill_n(results, points * channels, 0.0F);
  for (int64_t point = 0; point < points; ++point) {
    Samples pixels = {{point / (points / shape[0]), 1}};
    for (int64_t axis = 1; axis <= axes; ++axis) {
      // The grid lists its coordinates from the last axis to the first.
      const float normalized = call.input(1).as<float>()[(point + 1) * axes - axis];
      pixels = crossed(pixels, grid_samples(op, normalized, shape[axis]), shape[axis]);
    }
    add_pixels(call.input().as<float>(), pixels, channels, results + point * channels);
  }
}

// One axis of a box, cut into bins of `points` points each.
struct BoxAxis {
  float start;
  float bin;
  int64_t points;
  int64_t size;

  static BoxAxis of(const ops::RoiAlign& op, float begin, float end, int64_t bins, int64_t size) {
    constexpr float kMostPoints = 4096;
    const float offset = op.half_pixel ? 0.5F : 0;
    const float start = begin * op.spatial_scale - offset;
    const float extent = (end * op.spatial_scale - offset) - start;
    const float bin = (op.half_pixel ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);
    const float points = op.sampling_ratio > 0 ? static_cast<float>(op.sampling_ratio) : std::ceil(bin);
    require(std::isfinite(bin) && points <= kMostPoints,
            "a box from {} to {} is not finite, or needs over {} points a bin", begin, end, kMostPoints);
    return {start, bin, static_cast<int64_t>(std::max(points, 0.0F)), size};
  }

  Samples samples(int64_t bin_index, int64_t point) const {
    const float x = start + static_cast<float>(bin_index) * bin +
                    (static_cast<float>(point) + 0.5F) * bin / static_cast<float>(points);
    if (x < -1 || x > static_cast<float>(size)) return {{0, 0}};
    const int64_t low = std::clamp<int64_t>(static_cast<int64_t>(x), 0, size - 1);
    const float fraction = low == size - 1 ? 0 : std::max(x, 0.0F) - static_cast<float>(low);
    return {{low, 1 - fraction}, {std::min(low + 1, size - 1), fraction}};
  }
};

// As ONNX has it, the maximum is over the weighted corners, not over the interpolated points.
void pool_bin(const ops::RoiAlign& op, const float* image, const BoxAxis& rows, int64_t row, const BoxAxis& columns,
              int64_t column, std::span<float> results) {
  const int64_t points = rows.points * columns.points;
  const int64_t channels = std::ssize(results);
  std::fill(results.begin(), results.end(), op.maximum && points > 0 ? -math::kInfinity : 0);
  for (int64_t point = 0; point < points; ++point) {
    const Samples corners = crossed(rows.samples(row, point / columns.points),
                                    columns.samples(column, point % columns.points), columns.size);
    if (!op.maximum) {
      add_pixels(image, corners, channels, results.data());
      continue;
    }
    for (const Sample corner : corners) {
      for (int64_t c = 0; c < channels; ++c)
        results[c] = maximum(results[c], image[corner.index * channels + c] * corner.weight);
    }
  }
  if (op.maximum || points == 0) return;
  for (float& sum : results) sum /= static_cast<float>(points);
}

void roi_align(const ops::RoiAlign& op, const Call& call) {
  const Shape& shape = call.input().shape();
  const Elements<int64_t> batches(call.input(2));
  auto* next = call.output().as<float>();
  for (int64_t box = 0; box < call.output().shape()[0]; ++box) {
    require(batches[box] >= 0 && batches[box] < shape[0], "box {} is in image {} of a batch of {}", box, batches[box],
            shape[0]);
    const float* image = call.input().as<float>() + batches[box] * shape[1] * shape[2] * shape[3];
    const float* corners = call.input(1).as<float>() + 4 * box;
    const BoxAxis rows = BoxAxis::of(op, corners[1], corners[3], op.output_size[0], shape[1]);
    const BoxAxis columns = BoxAxis::of(op, corners[0], corners[2], op.output_size[1], shape[2]);
    for (int64_t bin = 0; bin < op.output_size[0] * op.output_size[1]; ++bin, next += shape[3]) {
      pool_bin(op, image, rows, bin / op.output_size[1], columns, bin % op.output_size[1], std::span(next, shape[3]));
    }
  }
}

// The plain transform, summed in double.
}  // namespace

void add_sampling(Kernels& kernels) {
  kernels.plain.add(grid_sample);
  kernels.plain.add(roi_align);
}

}  // namespace npuc::kernels::reference
