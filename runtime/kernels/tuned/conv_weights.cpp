#include "runtime/kernels/tuned/conv_weights.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

constexpr int64_t kNoWeight = -1;

int32_t data_offset(const Tap& tap, const ConvGeometry& geometry, const Point& strides) {
  int64_t offset = 0;
  for (size_t i = 0; i < strides.size(); ++i) offset += (tap.offset[i] - geometry.axes[i].lowest) * strides[i];
  return static_cast<int32_t>(offset);
}

// Taps whose inputs are adjacent share a run, which is then rounded up to whole steps with zero weights.
std::vector<Run> dense_runs(const ConvGeometry& geometry, const Phase& phase, const ProductForm& form,
                            const Point& strides, Ints& rows) {
  std::vector<Run> runs;
  int64_t end = -1;
  const auto finish_step = [&] { rows.resize(round_up(std::ssize(rows), form.step_inputs()), kNoWeight); };
  for (const Tap& tap : phase.taps) {
    const int32_t offset = data_offset(tap, geometry, strides);
    if (offset != end) {
      finish_step();
      runs.push_back({offset});
    }
    for (int64_t input = 0; input < geometry.group_inputs; ++input)
      rows.push_back(tap.weights + input * geometry.input_stride);
    end = offset + geometry.group_inputs * form.staging.to_bytes;
    runs.back().steps = static_cast<int32_t>(ceil_div(end - runs.back().offset, 4));
  }
  finish_step();
  return form.cut(runs);
}

std::vector<Run> depthwise_runs(const ConvGeometry& geometry, const Phase& phase, const ProductForm& form,
                                const Point& strides, Ints& rows) {
  std::vector<Run> runs;
  for (const Tap& tap : phase.taps) {
    const int32_t offset = data_offset(tap, geometry, strides);
    if (rows.size() % form.step_inputs() == 0) runs.push_back({.offset = offset, .steps = 1});
    runs.back().second_offset = offset;
    rows.push_back(tap.weights);
  }
  rows.resize(round_up(std::ssize(rows), form.step_inputs()), kNoWeight);
  return form.cut(runs);
}

// For each output, the sum of its weights, and of the positive ones.
struct SignedSums {
  explicit SignedSums(int64_t outputs) : all(outputs), positive(outputs) {}

  // Reads one tap's weights in the order in which they are stored.
  void add(const int32_t* tap, const ConvGeometry& geometry) {
    const int64_t inputs = geometry.group_inputs;
    const int64_t outputs = geometry.group_outputs;
    for (int64_t group = 0; group < geometry.groups; ++group) {
      const int32_t* weights = tap + group * geometry.group_stride;
      const auto take = [&, first = group * outputs](int64_t output, int32_t weight) {
        all[first + output] += weight;
        positive[first + output] += std::max(weight, 0);
      };
      if (geometry.output_stride == 1) {
        for (int64_t input = 0; input < inputs; ++input) {
          const int32_t* row = weights + input * geometry.input_stride;
          for (int64_t output = 0; output < outputs; ++output) take(output, row[output]);
        }
      } else {
        for (int64_t output = 0; output < outputs; ++output) {
          const int32_t* column = weights + output * geometry.output_stride;
          for (int64_t input = 0; input < inputs; ++input) take(output, column[input * geometry.input_stride]);
        }
      }
    }
  }

  Ints all;
  Ints positive;
};

}  // namespace

struct ConvWeights::Layout {
  const ConvGeometry& geometry;
  const ProductForm& form;
  int64_t width;  // Of a panel, in columns.
  Ints rows;      // For each input of each step, the index of its weight in the first column.
};

ConvWeights::ConvWeights(const Tensor& weight, const Tensor* bias, const ProductTypes& types) : types_(types) {
  if (types.is_float()) {
    floats_ = weight.to_floats();
    if (bias != nullptr) float_bias_ = bias->to_floats();
  } else {
    integers_ = centered_values({&weight.type, weight.data.data()});
    if (bias != nullptr) integer_bias_ = bias->to_integers();
  }
}

void ConvWeights::drop_zero_taps(ConvGeometry& geometry) const {
  const auto is_zero = [&](const Tap& tap) {
    const auto all_zero = [&](const auto& values) {
      return std::all_of(&values[tap.weights], &values[tap.weights] + geometry.group_inputs * geometry.outputs(),
                         [](auto value) { return value == 0; });
    };
    return types_.is_float() ? all_zero(floats_) : all_zero(integers_);
  };
  for (Phase& phase : geometry.phases) std::erase_if(phase.taps, is_zero);
  geometry.measure_taps();
}

WeightBounds ConvWeights::bounds(const ConvGeometry& geometry) const {
  int32_t least = 0;
  int32_t most = 0;
  for (const int32_t weight : integers_) least = std::min(least, weight), most = std::max(most, weight);
  WeightBounds result{least, most};

  // Each weight meets the extreme of the data that has its sign, or the one that has not.
  const double highest = types_.data.most;
  const double lowest = types_.data.least;
  for (const Phase& phase : geometry.phases) {
    SignedSums sums(geometry.outputs());
    for (const Tap& tap : phase.taps) sums.add(&integers_[tap.weights], geometry);
    for (int64_t output = 0; output < geometry.outputs(); ++output) {
      const auto bias = static_cast<double>(integer_bias_.empty() ? 0 : integer_bias_[output]);
      const auto up = static_cast<double>(sums.positive[output]);
      const auto down = static_cast<double>(sums.all[output] - sums.positive[output]);
      result.largest_sum =
          std::max({result.largest_sum, up * highest + down * lowest + bias, -(up * lowest + down * highest + bias)});
    }
  }
  return result;
}

template <class Packed, class Value>
void ConvWeights::fill_panel(const Layout& layout, const Value* weights, const Ints& outputs, std::byte* panel) const {
  const ProductForm& form = layout.form;
  const int64_t count = std::ssize(outputs);
  Ints columns(count);
  for (int64_t i = 0; i < count; ++i) columns[i] = layout.geometry.column_offset(outputs[i]);

  // A step holds each column's weights together or, if it is depthwise, each tap's.
  const int64_t together = layout.geometry.is_depthwise() ? 1 : form.step_inputs();
  auto* packed = reinterpret_cast<Packed*>(panel + kPanelWeights * layout.width);
  Packed* low_plane = packed + std::ssize(layout.rows) * layout.width;
  Ints sums(count);
  for (int64_t row = 0; row < std::ssize(layout.rows); ++row) {
    if (layout.rows[row] == kNoWeight) continue;
    const int64_t start = row / together * together * layout.width + row % together;
    for (int64_t i = 0; i < count; ++i) {
      Value weight = weights[layout.rows[row] + columns[i]];
      if constexpr (std::is_integral_v<Value>) {
        sums[i] += weight;
        if (form.two_planes) low_plane[start + i * together] = static_cast<Packed>(weight & 255), weight >>= 8;
      }
      packed[start + i * together] = static_cast<Packed>(weight);
    }
  }

  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<Value>) {
      const int64_t bias = (integer_bias_.empty() ? 0 : integer_bias_[outputs[i]]) - form.staged_zero * sums[i];
      if (form.is_wide()) {
        reinterpret_cast<double*>(panel)[i] = static_cast<double>(bias);
      } else {
        reinterpret_cast<int32_t*>(panel)[i] = static_cast<int32_t>(bias);  // It wraps, as the sums do.
      }
      reinterpret_cast<float*>(panel + kPanelMultipliers * layout.width)[i] = types_.multiplier[outputs[i]];
    } else if (!float_bias_.empty()) {
      reinterpret_cast<float*>(panel)[i] = float_bias_[outputs[i]];
    }
  }
}

PackedPhase ConvWeights::pack(const ConvGeometry& geometry, const Phase& phase, const ConvTiling& tiling,
                              const ProductForm& form, const Point& strides, int64_t columns) const {
  Layout layout{geometry, form, columns};
  PackedPhase packed{phase.origin, (geometry.is_depthwise() ? depthwise_runs : dense_runs)(geometry, phase, form,
                                                                                           strides, layout.rows)};
  packed.panel_bytes =
      columns * (kPanelWeights + std::ssize(layout.rows) * form.staging.to_bytes * (form.two_planes ? 2 : 1));
  const int64_t slice_panels = ceil_div(tiling.slice_outputs, columns);
  const int64_t panels = ceil_div(geometry.outputs(), tiling.slice_outputs) * slice_panels;
  packed.panels = LargeBuffer(panels * packed.panel_bytes);

  for (int64_t index = 0; index < panels; ++index) {
    const int64_t slice_start = index / slice_panels * tiling.slice_outputs;
    const int64_t first = slice_start + index % slice_panels * columns;
    const int64_t end = std::min({first + columns, slice_start + tiling.slice_outputs, geometry.outputs()});
    Ints outputs;
    for (int64_t output = first; output < end; ++output) outputs.push_back(output);
    std::byte* panel = packed.panels.data() + index * packed.panel_bytes;
    if (types_.is_float()) {
      fill_panel<float>(layout, floats_.data(), outputs, panel);
    } else if (form.arithmetic == Arithmetic::kQuads) {
      fill_panel<int8_t>(layout, integers_.data(), outputs, panel);
    } else {
      fill_panel<int16_t>(layout, integers_.data(), outputs, panel);
    }
  }
  return packed;
}

}  // namespace npuc::kernels::tuned
