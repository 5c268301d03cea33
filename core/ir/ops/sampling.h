#pragma once

#include "core/ir/op.h"

// Ops that sample a signal at computed positions, as ONNX defines them.
namespace npuc::ops {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
std::span<const std::string_view> enum_names(Interpolation);

// Each list has an entry for each axis of the tensor, in its own order, so one kernel serves both layouts;
// `channels_last` only says which axis HTP takes for the channels. Nearest takes any type, and the others float32.
struct Resize {
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixelForNn,
    kTfCropAndResize,
  };
  enum class Rounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
  static constexpr std::string_view kName = "Resize";

  Shape sizes;
  std::vector<float> scales;  // What coordinates are divided by. A model may give one that is not size out / size in.
  Interpolation mode = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kRoundPreferFloor;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  std::vector<float> crop_begin;  // These three are for kTfCropAndResize only.
  std::vector<float> crop_end;
  float extrapolation_value = 0;
  bool channels_last = false;

  // The same Resize with its per-axis lists rearranged by the change.
  Resize rearranged(const AxisChange& change) const;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return mode == Interpolation::kNearest && extrapolation_value == 0; }
  std::string qnn_name(const Signature& signature) const;
};
std::span<const std::string_view> enum_names(Resize::Coordinates);
std::span<const std::string_view> enum_names(Resize::Rounding);

// Data of rank 4 or 5, and a grid [N, spatial..., coordinates] that is the same in both layouts.
struct GridSample {
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };
  static constexpr std::string_view kName = "GridSample";

  Interpolation mode = Interpolation::kLinear;
  Padding padding = Padding::kZeros;
  bool align_corners = false;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};
std::span<const std::string_view> enum_names(GridSample::Padding);

// Data, boxes [R, 4] and batch indices [R].
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";

  Shape output_size = {1, 1};
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;
  bool maximum = false;    // Rather than the average.
  bool half_pixel = true;  // Rather than output_half_pixel.
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

// A signal [N, length, 1 or 2] and a window [frame length] give [N, frames, bins, 2].
struct Stft {
  static constexpr std::string_view kName = "Stft";

  int64_t frame_step = 1;
  bool onesided = true;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

}  // namespace npuc::ops
