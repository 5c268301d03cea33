#include "quant/calibrate/products.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <unordered_map>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"

namespace npuc::calibrate {
namespace {

constexpr int64_t kMostColumns = 1152;  // 128 channels of a 3 x 3 kernel.
constexpr int64_t kRowsPerColumn = 8;
constexpr int64_t kFewestRows = 4096;
constexpr int64_t kColumnsPerPendingRow = 9;  // Rows wait for an update in batches, which is much faster.
constexpr int64_t kLeastBudget = int64_t{512} << 20;

Ints coordinates_of(int64_t offset, const Shape& shape) {
  Ints coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) coordinates[axis] = offset % shape[axis];
  return coordinates;
}

// One position out of each of `count` equal stretches. Steps of the golden ratio keep clear of any period in the data.
int64_t spread_position(int64_t index, int64_t count, int64_t total, int64_t sample) {
  if (count == total) return index;
  const double within = std::fmod(0.6180339887498949 * static_cast<double>(sample * count + index), 1.0);
  const double position =
      (static_cast<double>(index) + within) * static_cast<double>(total) / static_cast<double>(count);
  return std::min(static_cast<int64_t>(position), total - 1);
}

Op without_clamp(const Op& op) { return ops::with_clamp(op, {}); }

}  // namespace

Product::Product(const Graph& graph, const Node& first, Detail detail)
    : op_(without_clamp(first.op)),
      weight_(*graph.constant(first.input(1))),
      kernel_(weight_.type.shape.begin() + 2, weight_.type.shape.end()),
      channels_(graph.shape(first.input())[ops::channel_axis(op_, graph.type(first.input()).rank())]) {
  if (detail != Detail::kNone) list_taps();
}

int64_t Product::inputs_per_block(const Phase& phase, int64_t most_columns) const {
  const int64_t inputs = channels_ / ops::groups_of(op_);
  return ceil_div(inputs, ceil_div(inputs, std::max<int64_t>(1, most_columns / std::ssize(phase.taps))));
}

int64_t Product::bytes_with(int64_t most_columns) const {
  int64_t floats = 0;
  for (const Phase& phase : phases_) {
    const int64_t size = inputs_per_block(phase, most_columns) * std::ssize(phase.taps);
    floats += columns(phase) * ((size <= most_columns ? size : 0) + 2 * most_columns / kColumnsPerPendingRow);
  }
  return floats * size_of(DataType::kFloat32);
}

void Product::list_taps() {
  const auto* conv = op_.get_if<ops::Conv>();
  const auto* deconv = op_.get_if<ops::ConvTranspose>();
  if (deconv != nullptr) phase_count_ = element_count(deconv->window.strides);
  std::map<Ints, Phase> by_remainder;
  for (int64_t index = 0; index < element_count(kernel_); ++index) {
    Ints offset = coordinates_of(index, kernel_);
    Ints remainder;
    for (size_t axis = 0; axis < offset.size(); ++axis) {
      if (conv != nullptr) {
        offset[axis] = offset[axis] * conv->window.dilations[axis] - conv->window.pads_begin[axis];
      } else if (deconv != nullptr) {
        const int64_t reach = offset[axis] * deconv->window.dilations[axis];
        remainder.push_back(reach % deconv->window.strides[axis]);
        offset[axis] =
            (deconv->window.pads_begin[axis] / deconv->window.strides[axis]) - (reach / deconv->window.strides[axis]);
      }
    }
    by_remainder[remainder].taps.push_back({index, std::move(offset)});
  }
  for (auto& [remainder, phase] : by_remainder) phases_.push_back(std::move(phase));
}

void Product::list_blocks(Detail detail, int64_t most_columns) {
  rows_per_update_ = ceil_div(most_columns, kColumnsPerPendingRow);
  const int64_t groups = ops::groups_of(op_);
  const int64_t inputs = channels_ / groups;
  const int64_t outputs = op_.is<ops::ConvTranspose>() ? weight_.type.shape[1] : weight_.type.shape[0] / groups;
  for (size_t phase = 0; phase < phases_.size(); ++phase) {
    const int64_t taps = std::ssize(phases_[phase].taps);
    const int64_t per_block = inputs_per_block(phases_[phase], most_columns);
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t first = 0; first < inputs; first += per_block) {
        Block& block = blocks_.emplace_back(
            Block{phase, group * outputs, outputs, group * inputs + first, std::min(per_block, inputs - first)});
        const int64_t size = block.inputs * taps;
        block.moments.mean.resize(size);
        if (detail == Detail::kCovariances && size <= most_columns) block.moments.scatter.resize(size * size);
        longest_block_ = std::max(longest_block_, std::min(size, most_columns));
      }
    }
  }
}

int64_t Product::weight_offset(const Block& block, int64_t output, int64_t column) const {
  const std::vector<Tap>& taps = phases_[block.phase].taps;
  const int64_t input = block.first_input + column / std::ssize(taps);
  const int64_t second_axis = weight_.type.shape[1];
  const int64_t filter = op_.is<ops::ConvTranspose>()
                             ? input * second_axis + output
                             : (block.first_output + output) * second_axis + input % second_axis;
  return filter * element_count(kernel_) + taps[column % taps.size()].index;
}

std::vector<double> Product::mean_for(NodeId node, const Block& block) const {
  const Phase& phase = phases_[block.phase];
  const auto found = phase.by_node.find(node);
  if (found == phase.by_node.end()) return std::vector<double>(block.moments.mean.size());
  const auto first = found->second.mean.begin() + block.first_input * std::ssize(phase.taps);
  return {first, first + std::ssize(block.moments.mean)};
}

Patches Product::gather(NodeId node, const Tensor& data, int64_t sample, int64_t sample_count) const {
  if (phases_.empty() || data.type.elements() == 0) return {node};
  const std::vector<float> decoded = data.type.encoding ? data.to_floats() : std::vector<float>();
  const std::span<const float> values = data.type.encoding ? decoded : data.values<float>();
  const Shape size(data.type.shape.end() - 1 - std::ssize(kernel_), data.type.shape.end() - 1);
  const auto* conv = op_.get_if<ops::Conv>();
  const Shape positions = conv != nullptr ? conv->window.output_size(size, kernel_) : size;
  const Ints strides = conv != nullptr ? conv->window.strides : Ints(size.size(), 1);

  const int64_t per_image = element_count(positions);
  const int64_t total = std::ssize(values) / channels_ / element_count(size) * per_image;
  const int64_t wanted = std::max(kFewestRows, kRowsPerColumn * longest_block_);
  const int64_t count = std::min(total, ceil_div(wanted, sample_count * std::ssize(nodes_)));
  std::vector<PatchRows> patches(phases_.size());
  for (size_t phase = 0; phase < phases_.size(); ++phase) {
    const std::vector<Tap>& taps = phases_[phase].taps;
    patches[phase].resize(count * columns(phases_[phase]));
    for (int64_t index = 0, row = 0; index < count; ++index, row += columns(phases_[phase])) {
      const int64_t position = spread_position(index, count, total, sample);
      const Ints at = coordinates_of(position % per_image, positions);
      for (size_t tap = 0; tap < taps.size(); ++tap) {
        int64_t pixel = position / per_image;
        bool is_inside = true;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          const int64_t coordinate = at[axis] * strides[axis] + taps[tap].offset[axis];
          is_inside = is_inside && coordinate >= 0 && coordinate < size[axis];
          pixel = pixel * size[axis] + coordinate;
        }
        for (int64_t channel = 0; is_inside && channel < channels_; ++channel) {
          patches[phase][row + channel * taps.size() + tap] = values[pixel * channels_ + channel];
        }
      }
    }
  }
  return {node, std::move(patches)};
}

void Product::add(const Patches& patches) {
  if (patches.by_phase.empty()) return;
  for (size_t index = 0; index < phases_.size(); ++index) {
    Phase& phase = phases_[index];
    const PatchRows& rows = patches.by_phase[index];
    phase.pending.insert(phase.pending.end(), rows.begin(), rows.end());
    Moments& own = phase.by_node[patches.node];
    own.mean.resize(columns(phase));
    own.add(rows.data(), std::ssize(rows) / columns(phase), columns(phase));
  }
  if (std::ssize(phases_[0].pending) >= rows_per_update_ * columns(phases_[0])) finish();
}

void Product::finish() {
  for (Block& block : blocks_) {
    const Phase& phase = phases_[block.phase];
    if (phase.pending.empty()) continue;
    block.moments.add(&phase.pending[block.first_input * phase.taps.size()], std::ssize(phase.pending) / columns(phase),
                      columns(phase));
  }
  for (Phase& phase : phases_) phase.pending = PatchRows();
}

bool has_float_weight(const Graph& graph, const Node& node) {
  const Tensor* weight = ops::is_weighted(node.op) ? graph.constant(node.input(1)) : nullptr;
  return weight != nullptr && weight->type.dtype == DataType::kFloat32 && weight->type.elements() > 0;
}

Products::Products(const Graph& graph, Detail detail, int64_t max_memory) : by_node_(graph.node_count()) {
  std::unordered_multimap<size_t, size_t> by_hash;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (!has_float_weight(graph, node)) continue;
    const Tensor& weight = *graph.constant(node.input(1));
    const size_t hash =
        std::hash<std::string_view>()({reinterpret_cast<const char*>(weight.data.data()), weight.data.size()});
    const auto [begin, end] = by_hash.equal_range(hash);
    const auto same = std::find_if(begin, end, [&](const auto& entry) {
      return at(entry.second).op() == without_clamp(node.op) && at(entry.second).weight() == weight;
    });
    const size_t index = same != end ? same->second : size();
    if (index == size()) {
      emplace_back(graph, node, detail);
      by_hash.emplace(hash, index);
    }
    at(index).add_node(id);
    by_node_[index_of(id)] = index;
  }

  const auto total = [&](const auto& bytes_of) {
    return std::transform_reduce(begin(), end(), int64_t{0}, std::plus(), bytes_of);
  };
  const int64_t weights = total([](const Product& product) { return product.weight().type.bytes(); });
  const int64_t budget = max_memory > 0 ? max_memory / 2 : std::max(kLeastBudget, weights / 8);
  int64_t columns = kMostColumns;
  while (columns > 1 && total([&](const Product& product) { return product.bytes_with(columns); }) > budget)
    columns /= 2;
  for (Product& product : *this) product.list_blocks(detail, columns);
}

}  // namespace npuc::calibrate
