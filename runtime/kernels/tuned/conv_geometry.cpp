#include "runtime/kernels/tuned/conv_geometry.h"

#include <algorithm>
#include <map>

#include "core/ir/ops/weighted.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

constexpr int64_t kMostPhases = 4096;

ConvGeometry rows_by_matrix(const TensorType& data, int64_t outputs, bool outputs_first) {
  const int64_t inputs = data.shape.back();
  ConvGeometry geometry{.group_inputs = inputs,
                        .group_outputs = outputs,
                        .phases = {{.taps = {{}}}},
                        .input_stride = outputs_first ? 1 : outputs,
                        .output_stride = outputs_first ? inputs : 1};
  geometry.axes[2].input = geometry.axes[2].output = data.elements() / inputs;
  return geometry;
}

// A list for the spatial axes, as for three.
Point on_three_axes(std::span<const int64_t> values, int64_t filler) {
  Point point{filler, filler, filler};
  std::copy_backward(values.begin(), values.end(), point.end());
  return point;
}

Point spatial_size(const Shape& shape) { return on_three_axes(std::span(shape).subspan(1, shape.size() - 2), 1); }

Point unravel(int64_t index, const Point& size) {
  return {index / size[2] / size[1], index / size[2] % size[1], index % size[2]};
}

// Kernels work along the last axis, so one of a single pixel should not be there.
void drop_trailing_axes(ConvGeometry& geometry) {
  const auto has_one_pixel = [&] {
    const ConvAxis& last = geometry.axes[2];
    return last.input == 1 && last.output == 1 && std::ranges::all_of(geometry.phases, [](const Phase& phase) {
             return std::ranges::all_of(phase.taps, [](const Tap& tap) { return tap.offset[2] == 0; });
           });
  };
  const auto rotate = [](auto& three) { std::ranges::rotate(three, three.end() - 1); };
  for (int turn = 0; turn < 2 && has_one_pixel(); ++turn) {
    rotate(geometry.axes);
    for (Phase& phase : geometry.phases) {
      rotate(phase.origin);
      for (Tap& tap : phase.taps) rotate(tap.offset);
    }
  }
}

std::optional<ConvGeometry> sliding(const ops::Window& window, int64_t groups, bool transposed,
                                    const Signature& types) {
  const Shape& data = types.inputs[0].shape;
  const Shape& weight = types.inputs[1].shape;
  const Shape& result = types.outputs[0].shape;
  const Shape kernel = ops::kernel_size(weight, true);
  if (!is_modest(window, kernel, result) || (transposed && element_count(window.strides) > kMostPhases))
    return std::nullopt;
  if (groups == 1 && element_count(kernel) == 1 && window == ops::Window::plain(window.rank()) &&
      spatial_size(data) == spatial_size(result)) {
    return rows_by_matrix(types.inputs[0], result.back(), false);
  }

  ConvGeometry geometry{data[0], groups, data.back() / groups, result.back() / groups};
  geometry.group_stride = (transposed ? geometry.group_inputs : 1) * geometry.group_outputs;
  geometry.input_stride = weight.back();
  geometry.output_stride = 1;
  const Point strides = on_three_axes(window.strides, 1);
  const Point dilations = on_three_axes(window.dilations, 1);
  const Point pads = on_three_axes(window.pads_begin, 0);
  Point phases{};
  for (size_t i = 0; i < 3; ++i) {
    ConvAxis& axis = geometry.axes[i] = {spatial_size(data)[i], spatial_size(result)[i]};
    (transposed ? axis.output_step : axis.input_step) = strides[i];
    phases[i] = std::min(axis.output_step, axis.output);
  }

  std::map<Point, std::vector<Tap>> taps;
  for (int64_t index = 0; index < element_count(kernel); ++index) {
    Tap tap{unravel(index, on_three_axes(kernel, 1)), index * weight.end()[-2] * weight.back()};
    Point phase{};
    for (size_t i = 0; i < 3; ++i) {
      const int64_t shift = tap.offset[i] * dilations[i] - pads[i];
      if (transposed) phase[i] = (shift % strides[i] + strides[i]) % strides[i];
      tap.offset[i] = transposed ? (phase[i] - shift) / strides[i] : shift;
    }
    taps[phase].push_back(tap);
  }
  for (int64_t index = 0; index < element_count(phases); ++index) {
    Phase& phase = geometry.phases.emplace_back(Phase{unravel(index, phases)});
    phase.taps = std::move(taps[phase.origin]);
    std::ranges::sort(phase.taps, {}, &Tap::offset);
  }
  drop_trailing_axes(geometry);
  return geometry;
}

}  // namespace

void ConvGeometry::measure_taps() {
  bool is_first = true;
  for (const Phase& phase : phases) {
    for (const Tap& tap : phase.taps) {
      for (size_t i = 0; i < axes.size(); ++i) {
        axes[i].lowest = is_first ? tap.offset[i] : std::min(axes[i].lowest, tap.offset[i]);
        axes[i].highest = is_first ? tap.offset[i] : std::max(axes[i].highest, tap.offset[i]);
      }
      is_first = false;
    }
  }
}

std::optional<ConvGeometry> geometry_of(const Op& op, const Signature& signature) {
  if (const auto* conv = op.get_if<ops::Conv>()) return sliding(conv->window, conv->groups, false, signature);
  if (const auto* conv = op.get_if<ops::ConvTranspose>()) return sliding(conv->window, conv->groups, true, signature);
  const auto* matmul = op.get_if<ops::MatMul>();
  if (matmul == nullptr && !op.is<ops::FullyConnected>()) return std::nullopt;
  const int64_t outputs = signature.outputs[0].shape.back();
  const TensorType& data = signature.inputs[0];
  if (matmul != nullptr && (matmul->transpose_a || signature.inputs[1].elements() != data.shape.back() * outputs)) {
    return std::nullopt;
  }
  return rows_by_matrix(data, outputs, matmul == nullptr || matmul->transpose_b);
}

}  // namespace npuc::kernels::tuned
