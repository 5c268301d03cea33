#include "runtime/kernels/tuned/conv_weights.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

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
    if (encoding->expansion) key.add(std::as_bytes(std::span(encoding->expansion->multiplier)));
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
  float largest_float = 0;
  std::vector<SignedSums> phases;  // Of integers only.
};

struct ConvWeights::Layout {
  const ConvGeometry& geometry;
  const ProductForm& form;
  int64_t width;  // Of a panel, in columns.
  int64_t slice_outputs;
  Ints rows;  // For each input of each step, the index of its weight in the first column.

  int64_t panel_bytes() const {
    const int64_t count = width * std::ssize(rows);
    if (form.storage == WeightStorage::kNibbles) return count / 2 + count / (2 * form.chunk_steps);
    return form.storage == WeightStorage::kBytes ? count : count * form.staging.to_bytes * (form.two_planes ? 2 : 1);
  }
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

std::span<const float> ConvWeights::floats() {
  if (!floats_.empty()) return floats_;
  if (weight_.type.dtype == DataType::kFloat32) return floats_ = weight_.values<float>();
  return floats_ = converted_ = weight_.to_floats();
}

std::span<const int32_t> ConvWeights::integers() {
  if (integers_.empty()) integers_ = centered_values({&weight_.type, weight_.data.data()});
  return integers_;
}

ConvWeights::Summary ConvWeights::summarize(const ConvGeometry& geometry) {
  Summary summary;
  if (types_.is_float()) {
    uint32_t largest = 0;  // As integers, sizes keep their order, and a NaN is above all.
    for (const float weight : floats()) largest = std::max(largest, std::bit_cast<uint32_t>(std::abs(weight)));
    summary.largest_float = std::bit_cast<float>(std::min(largest, std::bit_cast<uint32_t>(math::kInfinity)));
  }
  for (const int32_t weight : types_.is_float() ? std::span<const int32_t>() : integers()) {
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
  WeightBounds result{.least = summary_->least, .most = summary_->most, .largest_float = summary_->largest_float};
  // Each weight meets the extreme of the data that has its sign, or the one that has not.
  const double highest = types_.data.most;
  const double lowest = types_.data.least;
  for (const SignedSums& sums : summary_->phases) {
    for (size_t output = 0; output < sums.all.size(); ++output) {
      const auto bias = static_cast<double>(integer_bias_.empty() ? 0 : integer_bias_[output]);
      const auto up = static_cast<double>(sums.positive[output]);
      const auto down = static_cast<double>(sums.all[output] - sums.positive[output]);
      const double most = up * highest + down * lowest;
      const double least = up * lowest + down * highest;
      result.largest_sum = std::max({result.largest_sum, most + bias, -(least + bias)});
      result.largest_unbiased_sum = std::max({result.largest_unbiased_sum, most, -least});
    }
  }
  return result;
}

void ConvWeights::narrow(const ConvGeometry& geometry, ProductForm& form) const {
  if ((form.arithmetic != Arithmetic::kPairs && form.arithmetic != Arithmetic::kWidePairs) || form.two_planes) return;
  if (summary_->least >= INT8_MIN && summary_->most <= INT8_MAX) form.storage = WeightStorage::kBytes;

  // A chunk lies within one block. With fewer inputs than this, its multipliers would take what its nibbles save.
  constexpr int64_t kLeastChunk = 8;
  const Encoding& encoding = *weight_.type.encoding;
  if (encoding.bits > 4 || !encoding.is_symmetric() || !geometry.is_one_matrix()) return;
  int64_t chunk = std::gcd(geometry.group_inputs, 2 * kLongestRun);
  if (encoding.expansion) {
    const Shape& shape = weight_.type.shape;
    if (strides_of(shape)[*encoding.axis] != geometry.input_stride || shape[*encoding.axis] != geometry.group_inputs)
      return;
    chunk = std::gcd(chunk, encoding.block_size);
  }
  if (chunk < kLeastChunk || (form.is_wide() && form.steps_per_flush < chunk / 2)) return;
  form.storage = WeightStorage::kNibbles;
  form.chunk_steps = chunk / 2;
}

template <class Packed, class Value>
void ConvWeights::fill_panel(const Layout& layout, const Value* weights, int64_t index, Panels& panels) {
  const ProductForm& form = layout.form;
  const auto [first, count] = layout.outputs_of(index);
  Ints columns(count);
  for (int64_t i = 0; i < count; ++i) columns[i] = layout.geometry.column_offset(first + i);
  const int64_t together = form.step_inputs();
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

void ConvWeights::fill_narrow_panel(const Layout& layout, int64_t index, Panels& panels) {
  const auto [first, count] = layout.outputs_of(index);
  const bool in_nibbles = layout.form.storage == WeightStorage::kNibbles;
  const int64_t chunk = in_nibbles ? 2 * layout.form.chunk_steps : std::ssize(layout.rows);
  const int64_t lanes = layout.width / 2;
  const Encoding& encoding = *weight_.type.encoding;
  auto* packed = reinterpret_cast<uint8_t*>(panels.weights.data() + index * layout.panel_bytes());
  for (const int64_t* rows = layout.rows.data(); rows != layout.rows.data() + layout.rows.size(); rows += chunk) {
    uint8_t* const multipliers = std::exchange(packed, packed + (in_nibbles ? layout.width : 0));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t column = layout.geometry.column_offset(first + i);
      uint8_t* const lane = packed + i % lanes * 4;
      const int64_t vector = i / lanes;
      int64_t sum = 0;
      if (in_nibbles) {
        multipliers[i] =
            encoding.expansion
                ? encoding.expansion->multiplier[encoding.scale_index(weight_.type.shape, rows[0] + column)]
                : 1;
        const auto* stored = reinterpret_cast<const uint8_t*>(weight_.data.data()) + column;
        const int32_t zero = encoding.zero_point[0];
        for (int64_t row = 0; row < chunk; ++row) {
          const auto weight = static_cast<int8_t>(stored[rows[row]] - zero);
          lane[row / 4 * 2 * layout.width + row % 2 * 2 + row / 2 % 2] |= (weight & 15) << (4 * vector);
          sum += int64_t{weight} * multipliers[i];
        }
      } else {
        for (int64_t row = 0; row < chunk; ++row) {
          const int32_t weight = rows[row] == kNoWeight ? 0 : integers_[rows[row] + column];
          lane[row / 2 * 2 * layout.width + row % 2 * 2 + vector] = static_cast<uint8_t>(weight);
          sum += weight;
        }
      }
      panels.sums[first + i] += sum;
    }
    packed += layout.width * chunk / (in_nibbles ? 2 : 1);
  }
}

Panels ConvWeights::make_panels(const Layout& layout) {
  Panels panels{LargeBuffer(layout.panel_count() * layout.panel_bytes()), Ints(layout.geometry.outputs())};
  if (layout.form.storage == WeightStorage::kBytes) integers();
  for (int64_t index = 0; index < layout.panel_count(); ++index) {
    if (types_.is_float()) {
      fill_panel<float>(layout, floats().data(), index, panels);
    } else if (layout.form.storage != WeightStorage::kWhole) {
      fill_narrow_panel(layout, index, panels);
    } else if (layout.form.has_quads()) {
      fill_panel<int8_t>(layout, integers().data(), index, panels);
    } else {
      fill_panel<int16_t>(layout, integers().data(), index, panels);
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

PackedPhase ConvWeights::pack(const ConvGeometry& geometry, const Phase& phase, PhaseSteps steps,
                              const ProductForm& form, int64_t columns, int64_t slice_outputs) {
  const Layout layout{geometry, form, columns, slice_outputs, std::move(steps.rows)};
  ContentKey key = key_;
  key.add(layout.rows)
      .add({columns, slice_outputs, form.staging.to_bytes, form.two_planes ? 2 : 1, static_cast<int64_t>(form.storage),
            form.chunk_steps});
  const std::shared_ptr<const Panels> panels = key.shared([&] { return make_panels(layout); });
  return {phase.origin, form.cut(steps.runs), layout.panel_bytes(), panels, make_heads(layout, panels->sums), summary_};
}

PackedPhase ConvWeights::without_panels(const ConvGeometry& geometry, const ProductForm& form, int64_t columns) const {
  const Layout layout{geometry, form, columns, geometry.outputs()};
  return {.heads = make_heads(layout, Ints(geometry.outputs())), .summary = summary_};
}

}  // namespace npuc::kernels::tuned
