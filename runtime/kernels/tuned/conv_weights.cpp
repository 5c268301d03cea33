#include "runtime/kernels/tuned/conv_weights.h"

#include <algorithm>
#include <set>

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

// The values that a weight gives, and where the geometry looks for each.
ContentKey key_of(const Tensor& weight, bool is_float, const ConvGeometry& geometry) {
  ContentKey key;
  key.add(weight.data.bytes()).add(weight.type.shape).add({is_float ? 1 : 0, static_cast<int64_t>(weight.type.dtype)});
  if (const std::optional<Encoding>& encoding = weight.type.encoding) {
    key.add(std::as_bytes(std::span(encoding->scale))).add(std::as_bytes(std::span(encoding->zero_point)));
    key.add({encoding->axis.value_or(-1), encoding->block_size});
  }
  key.add({geometry.groups, geometry.group_inputs, geometry.group_outputs, geometry.group_stride, geometry.input_stride,
           geometry.output_stride});
  for (const Phase& phase : geometry.phases) {
    Ints taps;
    for (const Tap& tap : phase.taps) taps.push_back(tap.weights);
    key.add(taps);
  }
  return key;
}

}  // namespace

struct ConvWeights::Summary {
  std::set<int64_t> zero_taps;  // By the index of their first weight.
  int32_t least = 0;
  int32_t most = 0;
  std::vector<SignedSums> phases;  // Of integers only.
};

struct ConvWeights::Layout {
  const ConvGeometry& geometry;
  const ProductForm& form;
  int64_t width;  // Of a panel, in columns.
  int64_t slice_outputs;
  Ints rows;  // For each input of each step, the index of its weight in the first column.

  int64_t panel_bytes() const { return width * std::ssize(rows) * form.staging.to_bytes * (form.two_planes ? 2 : 1); }
  int64_t panel_count() const { return ceil_div(geometry.outputs(), slice_outputs) * ceil_div(slice_outputs, width); }

  // A panel's first output, and how many it has.
  std::pair<int64_t, int64_t> outputs_of(int64_t panel) const {
    const int64_t slice_panels = ceil_div(slice_outputs, width);
    const int64_t slice_start = panel / slice_panels * slice_outputs;
    const int64_t first = slice_start + panel % slice_panels * width;
    const int64_t end = std::min({first + width, slice_start + slice_outputs, geometry.outputs()});
    return {first, std::max<int64_t>(end - first, 0)};
  }
};

ConvWeights::ConvWeights(const Tensor& weight, const Tensor* bias, const ProductTypes& types, ConvGeometry& geometry)
    : weight_(weight), types_(types), key_(key_of(weight, types.is_float(), geometry)) {
  if (bias != nullptr && types.is_float()) float_bias_ = bias->to_floats();
  if (bias != nullptr && !types.is_float()) integer_bias_ = bias->to_integers();
  summary_ = key_.shared([&] { return summarize(geometry); });
  for (Phase& phase : geometry.phases) {
    std::erase_if(phase.taps, [&](const Tap& tap) { return summary_->zero_taps.contains(tap.weights); });
  }
  geometry.measure_taps();
}

void ConvWeights::read_weight() {
  if (types_.is_float() && floats_.empty()) floats_ = weight_.to_floats();
  if (!types_.is_float() && integers_.empty()) integers_ = centered_values({&weight_.type, weight_.data.data()});
}

ConvWeights::Summary ConvWeights::summarize(const ConvGeometry& geometry) {
  read_weight();
  Summary summary;
  for (const int32_t weight : integers_) {
    summary.least = std::min(summary.least, weight);
    summary.most = std::max(summary.most, weight);
  }
  for (const Phase& phase : geometry.phases) {
    if (!types_.is_float()) summary.phases.emplace_back(geometry.outputs());
    for (const Tap& tap : phase.taps) {
      const auto all_zero = [&](const auto& values) {
        return std::all_of(&values[tap.weights], &values[tap.weights] + geometry.group_inputs * geometry.outputs(),
                           [](auto value) { return value == 0; });
      };
      if (types_.is_float() ? all_zero(floats_) : all_zero(integers_)) {
        summary.zero_taps.insert(tap.weights);
      } else if (!types_.is_float()) {
        summary.phases.back().add(&integers_[tap.weights], geometry);
      }
    }
  }
  return summary;
}

WeightBounds ConvWeights::bounds() const {
  WeightBounds result{summary_->least, summary_->most};
  // Each weight meets the extreme of the data that has its sign, or the one that has not.
  const double highest = types_.data.most;
  const double lowest = types_.data.least;
  for (const SignedSums& sums : summary_->phases) {
    for (size_t output = 0; output < sums.all.size(); ++output) {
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
void ConvWeights::fill_panel(const Layout& layout, const Value* weights, int64_t index, Panels& panels) {
  const ProductForm& form = layout.form;
  const auto [first, count] = layout.outputs_of(index);
  Ints columns(count);
  for (int64_t i = 0; i < count; ++i) columns[i] = layout.geometry.column_offset(first + i);
  // A step holds each column's weights together or, if it is depthwise, each tap's.
  const int64_t together = layout.geometry.is_depthwise() ? 1 : form.step_inputs();
  auto* packed = reinterpret_cast<Packed*>(panels.weights.data() + index * layout.panel_bytes());
  Packed* low_plane = packed + std::ssize(layout.rows) * layout.width;
  for (int64_t row = 0; row < std::ssize(layout.rows); ++row) {
    if (layout.rows[row] == kNoWeight) continue;
    const int64_t start = row / together * together * layout.width + row % together;
    for (int64_t i = 0; i < count; ++i) {
      Value weight = weights[layout.rows[row] + columns[i]];
      if constexpr (std::is_integral_v<Value>) {
        panels.sums[first + i] += weight;
        if (form.two_planes) low_plane[start + i * together] = static_cast<Packed>(weight & 255), weight >>= 8;
      }
      packed[start + i * together] = static_cast<Packed>(weight);
    }
  }
}

Panels ConvWeights::make_panels(const Layout& layout) {
  read_weight();
  Panels panels{LargeBuffer(layout.panel_count() * layout.panel_bytes()), Ints(layout.geometry.outputs())};
  for (int64_t index = 0; index < layout.panel_count(); ++index) {
    if (types_.is_float()) {
      fill_panel<float>(layout, floats_.data(), index, panels);
    } else if (layout.form.arithmetic == Arithmetic::kQuads) {
      fill_panel<int8_t>(layout, integers_.data(), index, panels);
    } else {
      fill_panel<int16_t>(layout, integers_.data(), index, panels);
    }
  }
  return panels;
}

MutableBuffer ConvWeights::make_heads(const Layout& layout, const Ints& sums) const {
  MutableBuffer heads(layout.panel_count() * layout.width * kHeadBytes);
  for (int64_t index = 0; index < layout.panel_count(); ++index) {
    std::byte* head = heads.data() + index * layout.width * kHeadBytes;
    const auto [first, count] = layout.outputs_of(index);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t output = first + i;
      if (types_.is_float()) {
        reinterpret_cast<float*>(head)[i] = float_bias_.empty() ? 0 : float_bias_[output];
        continue;
      }
      const int64_t bias = (integer_bias_.empty() ? 0 : integer_bias_[output]) - layout.form.staged_zero * sums[output];
      if (layout.form.is_wide()) {
        reinterpret_cast<double*>(head)[i] = static_cast<double>(bias);
      } else {
        reinterpret_cast<int32_t*>(head)[i] = static_cast<int32_t>(bias);  // It wraps, as the sums do.
      }
      reinterpret_cast<float*>(head + kHeadMultipliers * layout.width)[i] = types_.multiplier[output];
    }
  }
  return heads;
}

PackedPhase ConvWeights::pack(const ConvGeometry& geometry, const Phase& phase, const ConvTiling& tiling,
                              const ProductForm& form, const Point& strides, int64_t columns) {
  Layout layout{geometry, form, columns, tiling.slice_outputs};
  std::vector<Run> runs =
      (geometry.is_depthwise() ? depthwise_runs : dense_runs)(geometry, phase, form, strides, layout.rows);
  ContentKey key = key_;
  key.add(layout.rows).add({columns, tiling.slice_outputs, form.staging.to_bytes, form.two_planes ? 2 : 1});
  const std::shared_ptr<const Panels> panels = key.shared([&] { return make_panels(layout); });
  return {phase.origin, std::move(runs), layout.panel_bytes(), panels, make_heads(layout, panels->sums), summary_};
}

}  // namespace npuc::kernels::tuned
