#include "core/ir/ops/sampling.h"

#include <cmath>

#include "serializer/onnx/exporters.h"

namespace npuc::frontend {
namespace {

// ONNX takes sizes or scales, and derives the other. This picks the form that reproduces both.
Names size_operands(const ops::Resize& op, GraphWriter& w, Attributes& attributes) {
  const Shape& input = w.input_type().shape;
  bool sizes_suffice = true;
  bool scales_suffice = true;
  Ints resized_axes;
  Ints least_sizes;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    const auto length = static_cast<float>(input[axis]);
    const bool is_ratio = static_cast<float>(op.sizes[axis]) / length == op.scales[axis];
    sizes_suffice &= is_ratio;
    scales_suffice &= static_cast<int64_t>(length * op.scales[axis]) == op.sizes[axis];
    if (op.scales[axis] == 1) continue;
    resized_axes.push_back(axis);
    least_sizes.push_back(is_ratio ? op.sizes[axis] : static_cast<int64_t>(std::ceil(length * op.scales[axis])));
  }
  if (sizes_suffice) return {"", w.ints(op.sizes)};
  if (scales_suffice) return {w.floats(op.scales)};
  // One scale with sizes rounded to nearest: the model kept the aspect ratio.
  require(op.crop_begin.empty(), "a crop that keeps the aspect ratio is not supported");
  attributes.push_back({"axes", resized_axes});
  attributes.push_back({"keep_aspect_ratio_policy", std::string("not_larger")});
  return {"", w.ints(least_sizes)};
}

Names write_resize(const ops::Resize& op, GraphWriter& w) {
  Attributes attributes = {{"mode", std::string(name_of(op.mode))},
                           {"coordinate_transformation_mode", std::string(name_of(op.coordinates))}};
  if (op.mode == ops::Interpolation::kNearest)
    attributes.push_back({"nearest_mode", std::string(name_of(op.rounding))});
  if (op.mode == ops::Interpolation::kCubic) attributes.push_back({"cubic_coeff_a", op.cubic_coefficient});
  if (op.exclude_outside) attributes.push_back({"exclude_outside", int64_t{1}});
  if (op.antialias) attributes.push_back({"antialias", int64_t{1}});
  Names inputs = {w.input(), ""};
  if (!op.crop_begin.empty()) {
    std::vector<float> region = op.crop_begin;
    region.insert(region.end(), op.crop_end.begin(), op.crop_end.end());
    inputs[1] = w.floats(region);
    attributes.push_back({"extrapolation_value", op.extrapolation_value});
  }
  for (const std::string& operand : size_operands(op, w, attributes)) inputs.push_back(operand);
  return {w.emit("Resize", inputs, attributes)};
}

Names write_grid_sample(const ops::GridSample& op, GraphWriter& w) {
  return {w.emit("GridSample", w.inputs(),
                 {{"mode", std::string(name_of(op.mode))},
                  {"padding_mode", std::string(name_of(op.padding))},
                  {"align_corners", as_int(op.align_corners)}})};
}

Names write_roi_align(const ops::RoiAlign& op, GraphWriter& w) {
  Names inputs = w.inputs();
  if (w.input_type(2).dtype != DataType::kInt64) inputs[2] = w.cast(inputs[2], DataType::kInt64);
  return {
      w.emit("RoiAlign", inputs,
             {{"output_height", op.output_size[0]},
              {"output_width", op.output_size[1]},
              {"sampling_ratio", op.sampling_ratio},
              {"spatial_scale", op.spatial_scale},
              {"mode", std::string(op.maximum ? "max" : "avg")},
              {"coordinate_transformation_mode", std::string(op.half_pixel ? "half_pixel" : "output_half_pixel")}})};
}

Names write_stft(const ops::Stft& op, GraphWriter& w) {
  const auto length = [&](int64_t value) { return w.constant(Tensor::of<int64_t>({}, {value})); };
  return {w.emit("STFT", {w.input(0), length(op.frame_step), w.input(1), length(w.input_type(1).elements())},
                 {{"onesided", as_int(op.onesided)}})};
}

}  // namespace

void add_sampling_exporters(Exporters& table) {
  table.add(write_resize);
  table.add(write_grid_sample);
  table.add(write_roi_align);
  table.add(write_stft);
}

}  // namespace npuc::frontend
