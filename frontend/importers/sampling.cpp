#include "core/ir/ops/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using ops::Resize;

bool has_elements(const NodeView& node, size_t index) {
  return node.has_input(index) && element_count(node.shape(index)) > 0;
}

int64_t whole_size(double size) {
  require(size >= 0 && size <= static_cast<double>(kMaxElements), "a scale gives an axis the size {}", size);
  return static_cast<int64_t>(size);
}

Resize unchanged(const Shape& shape) { return {.sizes = shape, .scales = std::vector<float>(shape.size(), 1)}; }

void set_scales(Resize& resize, const Ints& axes, const std::vector<float>& scales) {
  require(scales.size() == axes.size(), "it has {} scales for {} axes", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    resize.scales[axes[i]] = scales[i];
    resize.sizes[axes[i]] = whole_size(static_cast<float>(resize.sizes[axes[i]]) * scales[i]);
  }
}

void set_sizes(Resize& resize, const Ints& axes, const Ints& sizes, size_t aspect_policy) {
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<float> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    scales.push_back(static_cast<float>(sizes[i]) / static_cast<float>(resize.sizes[axes[i]]));
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    float& scale = resize.scales[axes[i]];
    int64_t& size = resize.sizes[axes[i]];
    if (aspect_policy == 0) {
      scale = scales[i];
      size = sizes[i];
    } else {
      scale = aspect_policy == 1 ? *std::min_element(scales.begin(), scales.end())
                                 : *std::max_element(scales.begin(), scales.end());
      size = whole_size(std::round(scale * static_cast<float>(size)));
    }
  }
}

void set_crop(Resize& resize, const Ints& axes, const std::vector<float>& region) {
  require(region.size() == 2 * axes.size(), "its region of interest needs {} entries", 2 * axes.size());
  resize.crop_begin.assign(resize.sizes.size(), 0);
  resize.crop_end.assign(resize.sizes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    resize.crop_begin[axes[i]] = region[i];
    resize.crop_end[axes[i]] = region[axes.size() + i];
  }
}

// A QOperator model interpolates the stored integers. That is DQ, Resize, Q with one encoding, whichever it is.
ValueId add_resize(Builder& b, const Resize& resize, ValueId x) {
  const DataType dtype = b.dtype(x);
  if (resize.mode == ops::Interpolation::kNearest || !is_integer(dtype) || size_of(dtype) > 2)
    return b.add(resize, {x});
  Encoding encoding{.dtype = dtype, .bits = static_cast<int>(8 * size_of(dtype)), .scale = {1}, .zero_point = {0}};
  if (const std::optional<ValueId> encoded = b.encoded_behind(x); encoded && resize.crop_begin.empty()) {
    const std::optional<Encoding>& own = b.graph().encoding(*encoded);
    if (own && own->is_per_tensor() && own->round_trips()) encoding = *own;
  }
  return b.as_integers(b.quantize(b.add(resize, {b.dequantize(x, encoding)}), encoding));
}

// Upsample, and Resize of opset 10. Nearest rounds down where it enlarges, and up where it shrinks.
Results import_upsample(NodeView& node, Builder& b) {
  const std::vector<float> scales =
      node.has_input(1) ? node.constant(1, "scales").to_floats() : node.get<std::vector<float>>("scales");
  const ops::Interpolation mode = node.text("mode", "") == "bilinear"
                                      ? ops::Interpolation::kLinear
                                      : node.choice("mode", ops::Interpolation::kNearest);
  const auto resized = [&](ValueId x, const std::vector<float>& factors, Resize::Rounding rounding) {
    Resize resize = unchanged(b.shape(x));
    set_scales(resize, identity_permutation(b.rank(x)), factors);
    resize.mode = mode;
    resize.coordinates = Resize::Coordinates::kAsymmetric;
    resize.rounding = rounding;
    return add_resize(b, resize, x);
  };
  std::vector<float> up = scales;
  std::vector<float> down = scales;
  for (size_t i = 0; i < scales.size(); ++i) (scales[i] < 1 ? up : down)[i] = 1;
  if (mode != ops::Interpolation::kNearest || up == scales)
    return resized(node.input(), scales, Resize::Rounding::kFloor);
  const ValueId shrunk = resized(node.input(), down, Resize::Rounding::kCeil);
  return down == scales ? shrunk : resized(shrunk, up, Resize::Rounding::kFloor);
}

// Refuses align_corners with a fractional output size. ONNX's specification aligns the corners of the result, while its
// own tests align those of the unrounded size.
void refuse_fractional_corners(const Resize& resize, const Shape& input) {
  if (resize.coordinates != Resize::Coordinates::kAlignCorners) return;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const float unrounded = static_cast<float>(input[axis]) * resize.scales[axis];
    require(resize.sizes[axis] < 2 || std::abs(unrounded / static_cast<float>(resize.sizes[axis]) - 1) < 1e-6F,
            "its scale makes axis {} {} long, and runtimes disagree on what align_corners then means; give it sizes "
            "instead of scales (in PyTorch, size= instead of scale_factor=)",
            axis, unrounded);
  }
}

Results import_resize(NodeView& node, Builder& b) {
  if (node.opset() < 11) return import_upsample(node, b);
  static constexpr auto kPolicies = std::to_array<std::string_view>({"stretch", "not_larger", "not_smaller"});
  const size_t policy = node.choice("keep_aspect_ratio_policy", kPolicies, 0);
  const Ints axes = normalized_axes(node.ints("axes", identity_permutation(node.rank())), node.rank());
  Resize resize = unchanged(node.shape());
  resize.mode = node.choice("mode", resize.mode);
  resize.coordinates = node.choice("coordinate_transformation_mode", resize.coordinates);
  resize.rounding = node.choice("nearest_mode", resize.rounding);
  resize.cubic_coefficient = node.real("cubic_coeff_a", resize.cubic_coefficient);
  resize.exclude_outside = node.flag("exclude_outside");
  resize.antialias = node.flag("antialias") && resize.mode != ops::Interpolation::kNearest;
  node.ignore({"extrapolation_value"});
  if (resize.coordinates == Resize::Coordinates::kTfCropAndResize) {
    set_crop(resize, axes, node.constant(1, "region of interest").to_floats());
    resize.extrapolation_value = node.real("extrapolation_value", 0);
  }
  require(has_elements(node, 2) != has_elements(node, 3), "it needs either scales or sizes");
  if (has_elements(node, 2)) {
    set_scales(resize, axes, node.constant(2, "scales").to_floats());
    refuse_fractional_corners(resize, node.shape());
  } else {
    set_sizes(resize, axes, node.constant_ints(3, "sizes"), policy);
  }
  return add_resize(b, resize, node.input());
}

Results import_grid_sample(NodeView& node, Builder& b) {
  // Opset 16 calls the modes "bilinear" and "bicubic".
  static constexpr auto kModes = std::to_array<std::string_view>({"nearest", "linear", "cubic", "bilinear", "bicubic"});
  const size_t mode = node.choice("mode", kModes, 1);
  const ops::GridSample sample{static_cast<ops::Interpolation>(mode > 2 ? mode - 2 : mode),
                               node.choice("padding_mode", ops::GridSample::Padding::kZeros),
                               node.flag("align_corners")};
  return b.add(sample, node.inputs());
}

// Each position of a regular grid, as (x, y, [z,] 1), times the transposed matrix.
Results import_affine_grid(NodeView& node, Builder& b) {
  const Shape size = node.constant_ints(1, "size");
  require(size.size() == 4 || size.size() == 5, "its size has {} entries and needs 4 or 5", size.size());
  const Shape spatial(size.begin() + 2, size.end());
  const int64_t rank = std::ssize(spatial);
  check_shape(spatial);
  const TensorType type{DataType::kFloat32, {element_count(spatial), rank + 1}};
  b.reserve(type);
  const double inset = node.flag("align_corners") ? 0 : 0.5;
  std::vector<float> points;
  for (int64_t point = 0; point < type.shape[0]; ++point) {
    for (int64_t axis = rank - 1, rest = point; axis >= 0; rest /= spatial[axis--]) {
      const double span = static_cast<double>(spatial[axis] - 1) + 2 * inset;
      points.push_back(
          static_cast<float>(span > 0 ? 2 * (static_cast<double>(rest % spatial[axis]) + inset) / span - 1 : -1));
    }
    points.push_back(1);
  }
  const ValueId matrices = b.transpose(b.reshape(node.input(), {size[0], rank, rank + 1}), {0, 2, 1});
  Shape shape = spatial;
  shape.insert(shape.begin(), size[0]);
  shape.push_back(rank);
  return b.reshape(matmul(b, b.constant(Tensor::of(type.shape, points)), matrices), shape);
}

Results import_roi_align(NodeView& node, Builder& b) {
  static constexpr auto kModes = std::to_array<std::string_view>({"avg", "max"});
  static constexpr auto kCoordinates = std::to_array<std::string_view>({"output_half_pixel", "half_pixel"});
  const ops::RoiAlign align{
      {node.integer("output_height", 1), node.integer("output_width", 1)},
      node.integer("sampling_ratio", 0),
      node.real("spatial_scale", 1),
      node.choice("mode", kModes, 0) == 1,
      node.choice("coordinate_transformation_mode", kCoordinates, node.opset() < 16 ? 0 : 1) == 1};
  return b.add(align, node.inputs());
}

Results import_stft(NodeView& node, Builder& b) {
  ValueId signal = node.input();
  if (b.rank(signal) == 2) signal = b.reshape(signal, {node.shape()[0], node.shape()[1], 1});
  require(node.has_input(2) || node.has_input(3), "it needs a window or a frame length");
  const ValueId window = node.has_input(2) ? node.input(2) : b.filled({node.constant_int(3, "frame length")}, 1);
  require(!node.has_input(3) || node.constant_int(3, "frame length") == b.elements(window),
          "its frame length is not that of its window");
  return b.add(ops::Stft{node.constant_int(1, "frame step"), node.flag("onesided", true)}, {signal, window});
}

}  // namespace

void add_sampling_importers(Importers& table) {
  table["Upsample"] = import_upsample;
  table["Resize"] = import_resize;
  table["GridSample"] = table["com.microsoft.GridSample"] = import_grid_sample;
  table["AffineGrid"] = import_affine_grid;
  table["RoiAlign"] = import_roi_align;
  table["STFT"] = import_stft;
}

}  // namespace npuc::frontend
