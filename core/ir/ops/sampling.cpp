#include "core/ir/ops/sampling.h"

#include <array>
#include <cmath>

#include "core/ir/ops/checks.h"

namespace npuc::ops {

std::span<const std::string_view> enum_names(Interpolation /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"nearest", "linear", "cubic"});
  return kNames;
}

std::span<const std::string_view> enum_names(Resize::Coordinates /*unused*/) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  return kNames;
}

std::span<const std::string_view> enum_names(Resize::Rounding /*unused*/) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  return kNames;
}

Resize Resize::rearranged(const AxisChange& change) const {
  Resize result = *this;
  result.sizes = change.apply(sizes, 1);
  result.scales = change.apply(scales, 1);
  if (coordinates == Coordinates::kTfCropAndResize) {
    result.crop_begin = change.apply(crop_begin, 0);
    result.crop_end = change.apply(crop_end, 1);
  }
  return result;
}

void Resize::fields(Fields& field) {
  field("sizes", sizes);
  field("scales", scales);
  field("mode", mode);
  field("coordinates", coordinates);
  field("rounding", rounding);
  field("cubic_coefficient", cubic_coefficient);
  field("exclude_outside", exclude_outside);
  field("antialias", antialias);
  field("crop_begin", crop_begin);
  field("crop_end", crop_end);
  field("extrapolation_value", extrapolation_value);
  field("channels_last", channels_last);
}

Types Resize::infer(Operands operands) const {
  expect_count(operands, 1);
  const TensorType& x = operands[0];
  if (mode != Interpolation::kNearest) expect_float32(operands);
  expect_list(sizes, x.rank(), 0, "the output size");
  require(x.elements() > 0, "the input is empty");
  require(scales.size() == sizes.size(), "it has {} scales for {} axes", scales.size(), sizes.size());
  for (const float scale : scales) require(scale > 0 && std::isfinite(scale), "a scale is {}", scale);
  const size_t crops = coordinates == Coordinates::kTfCropAndResize ? sizes.size() : 0;
  require(crop_begin.size() == crops && crop_end.size() == crops, "the region of interest needs {} entries", 2 * crops);
  return {{x.dtype, sizes}};
}

std::string Resize::qnn_name(const Signature& /*unused*/) const {
  if (sizes.size() != 4 || mode == Interpolation::kCubic) return "Resize";
  if (mode == Interpolation::kNearest) return "ResizeNearestNeighbor";
  return coordinates == Coordinates::kPytorchHalfPixel ? "Resize" : "ResizeBilinear";
}

std::span<const std::string_view> enum_names(GridSample::Padding /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"zeros", "border", "reflection"});
  return kNames;
}

void GridSample::fields(Fields& field) {
  field("mode", mode);
  field("padding", padding);
  field("align_corners", align_corners);
  field("channels_last", channels_last);
}

Types GridSample::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_float32(operands);
  expect_rank(operands[0], 4, 5);
  expect_rank(operands[1], operands[0].rank(), operands[0].rank(), "the grid");
  const Image input = Image::of(operands[0], channels_last);
  expect_list(input.spatial, std::ssize(input.spatial), 1, "the input's spatial size");
  const Image grid = Image::of(operands[1], true);
  expect_shape(operands[1], Image{input.batch, std::ssize(input.spatial), grid.spatial}.shape(true), "the grid");
  return {{DataType::kFloat32, Image{input.batch, input.channels, grid.spatial}.shape(channels_last)}};
}

void RoiAlign::fields(Fields& field) {
  field("output_size", output_size);
  field("sampling_ratio", sampling_ratio);
  field("spatial_scale", spatial_scale);
  field("maximum", maximum);
  field("half_pixel", half_pixel);
  field("channels_last", channels_last);
}

Types RoiAlign::infer(Operands operands) const {
  expect_count(operands, 3);
  expect_float32(operands.first(2));
  expect_indices(operands[2]);
  const Image input = Image::of(operands[0], channels_last);
  expect_list(input.spatial, 2, 1, "the input's spatial size");
  expect_rank(operands[2], 1, 1, "the batch index tensor");
  const int64_t boxes = operands[2].shape[0];
  expect_shape(operands[1], {boxes, 4}, "the box tensor");
  expect_list(output_size, 2, 1, "the output size");
  expect_list({sampling_ratio}, 1, 0, "the sampling ratio");
  return {{DataType::kFloat32, Image{boxes, input.channels, output_size}.shape(channels_last)}};
}

void Stft::fields(Fields& field) {
  field("frame_step", frame_step);
  field("onesided", onesided);
}

Types Stft::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_float32(operands);
  expect_rank(operands[0], 3, 3, "the signal");
  expect_rank(operands[1], 1, 1, "the window");
  const Shape& signal = operands[0].shape;
  const int64_t frame = operands[1].shape[0];
  require(signal[2] == 1 || signal[2] == 2, "a sample of the signal has {} parts, and must have 1 or 2", signal[2]);
  require(frame >= 1 && frame <= signal[1], "a frame of {} does not fit a signal of {}", frame, signal[1]);
  require(frame_step >= 1, "the frame step is {} and must be positive", frame_step);
  return {{DataType::kFloat32, {signal[0], (signal[1] - frame) / frame_step + 1, onesided ? frame / 2 + 1 : frame, 2}}};
}

}  // namespace npuc::ops
