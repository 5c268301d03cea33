#include "quant/calibrate/statistics.h"

#include <array>
#include <bit>
#include <cmath>
#include <mutex>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/reduction.h"
#include "core/support/text.h"
#include "quant/calibrate/rows.h"
#include "quant/encodings.h"
#include "validate/parallel.h"

namespace npuc::calibrate {
namespace {

struct Extremes {
  ValueId value;
  float below;
  float above;
};

bool is_measured(const Graph& graph, ValueId value) {
  return graph.type(value).dtype == DataType::kFloat32 && !is_hidden_by_clamp(graph, value);
}

// Floats of one sign are ordered as their bits are, with infinity and then NaN last.
Extremes extremes_of(const Graph& graph, ValueId value, std::span<const float> values) {
  constexpr uint32_t kSign = 0x80000000U;
  int32_t positive = 0;
  uint32_t negative = kSign;
  for (const float x : values) {
    positive = std::max(positive, std::bit_cast<int32_t>(x));
    negative = std::max(negative, std::bit_cast<uint32_t>(x));
  }
  const Extremes result{value, std::bit_cast<float>(negative ^ kSign), std::bit_cast<float>(positive)};
  if (std::isfinite(result.below) && std::isfinite(result.above)) return result;
  const std::string_view what = std::isnan(result.below) || std::isnan(result.above) ? "NaN" : "infinity";
  const Node* producer = graph.producer(value);
  if (producer == nullptr) fail("the input {} holds {}", quote(graph.value_name(value)), what);
  fail("{} gives {}, which no range can hold", describe(*producer), what);
}

float depth_of_row_peaks(const Tensor& scores, int64_t axis) {
  const std::vector<float> values = scores.to_floats();
  const Rows rows(scores.type.shape, axis);
  float depth = 0;
  for (int64_t row = 0; row < rows.count(); ++row) depth = std::max(depth, -rows.peak(values, row));
  return depth;
}

void find_peaks(const Graph& graph, const Samples& samples, Runner& runner, Statistics& statistics) {
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    std::vector<Extremes> extremes;
    std::vector<std::pair<NodeId, float>> depths;
    runner.run(sample, {[&](ValueId value, const Tensor& tensor) {
                          if (is_measured(graph, value))
                            extremes.push_back(extremes_of(graph, value, tensor.values<float>()));
                        },
                        [&](NodeId node, const Tensor& tensor) {
                          const auto* softmax = graph.node(node).op.get_if<ops::Softmax>();
                          if (softmax != nullptr) depths.emplace_back(node, depth_of_row_peaks(tensor, softmax->axis));
                        }});
    if (samples.is_held_out(sample)) return {};  // It ran for its state, and to show any NaN.
    return [&statistics, extremes = std::move(extremes), depths = std::move(depths)] {
      ++statistics.samples;
      for (const Extremes& found : extremes) {
        statistics.values[index_of(found.value)].below.peaks.add(found.below);
        statistics.values[index_of(found.value)].above.peaks.add(found.above);
      }
      for (const auto& [node, depth] : depths) statistics.softmax_depths[index_of(node)].add(depth);
    };
  });
}

bool fits_8_bits(std::span<const float> values, const ValueStatistics& known) {
  const float step = known.below.peaks.largest / 255 + known.above.peaks.largest / 255;
  return std::all_of(values.begin(), values.end(),
                     [&](float x) { return x == 0 || std::abs(x / step - std::nearbyint(x / step)) < 1e-3F; });
}

// Counts are integers, so the order in which threads add theirs does not matter.
void count_values(std::span<const float> values, ValueStatistics& known, std::mutex& mutex) {
  const auto bins_per_unit = [](const Side& side) {
    return side.peaks.largest > 0 ? kBins / double{side.peaks.largest} : 0;
  };
  const std::array<double, 2> factors = {bins_per_unit(known.above), -bins_per_unit(known.below)};
  std::array<std::array<int64_t, kBins>, 2> counts{};
  constexpr int kExponents = 256;
  std::array<int64_t, kExponents> octaves{};
  for (const float x : values) {
    ++octaves[std::bit_cast<uint32_t>(x) >> 23 & 0xFF];
    const size_t side = std::signbit(x) ? 1 : 0;
    // Compared this way round, a NaN from data that changed between the passes lands in the last bin.
    const double position = x * factors[side];
    counts[side][position < kBins ? static_cast<size_t>(position) : kBins - 1] += x != 0 ? 1 : 0;
  }
  const bool fits = fits_8_bits(values, known);
  const bool is_whole = std::all_of(values.begin(), values.end(), [](float x) { return x == 0 || x == std::trunc(x); });
  const std::scoped_lock lock(mutex);
  known.count += std::ssize(values);
  for (int field = 1; field < kExponents; ++field) {
    if (octaves[field] > 0) known.octaves[field - 127] += octaves[field];
  }
  known.is_whole = known.is_whole && is_whole;
  known.fits_8_bits = known.fits_8_bits && fits;
  for (size_t bin = 0; bin < known.above.counts.size(); ++bin) known.above.counts[bin] += counts[0][bin];
  for (size_t bin = 0; bin < known.below.counts.size(); ++bin) known.below.counts[bin] += counts[1][bin];
}

void fill_bins(const Graph& graph, const Samples& samples, Runner& runner, Statistics& statistics, Products& products) {
  for (ValueStatistics& known : statistics.values) {
    for (Side* side : {&known.below, &known.above}) side->counts.resize(side->peaks.largest > 0 ? kBins : 0);
  }
  std::mutex mutex;
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    if (samples.is_held_out(sample)) {
      if (!samples.state.empty()) runner.run(sample);
      return {};
    }
    std::vector<std::vector<Patches>> patches(products.size());
    runner.run(sample,
               {[&](ValueId value, const Tensor& tensor) {
                  if (is_measured(graph, value))
                    count_values(tensor.values<float>(), statistics.values[index_of(value)], mutex);
                },
                [&](NodeId node, const Tensor& tensor) {
                  if (const std::optional<size_t> index = products.index_for(node)) {
                    patches[*index].push_back(products[*index].gather(node, tensor, sample.index, statistics.samples));
                  }
                }});
    return [&, patches = std::move(patches)] {
      validation::for_each_index(products.size(), samples.threads, [&](size_t index) {
        for (const Patches& some : patches[index]) products[index].add(some);
      });
    };
  });
  validation::for_each_index(products.size(), samples.threads, [&](size_t index) { products[index].finish(); });
}

}  // namespace

void Peaks::add(float peak) {
  largest = std::max(largest, peak);
  ++count;
  sum += peak;
  squares += double{peak} * peak;
}

// Peaks tend to Gumbel's distribution, whose tail falls off over 0.78 standard deviations. One or two samples show
// little of it, so then a share of the peak stands in.
double Peaks::spread() const {
  if (count == 0) return 0;
  const auto n = static_cast<double>(count);
  const double variance = std::max(0.0, squares - sum * sum / n) / std::max(n - 1, 1.0);
  return std::max(0.78 * std::sqrt(variance), 0.25 * largest / (n * n));
}

bool has_fixed_output(const Node& node) { return quant::fixed_output_encoding(node.op, DataType::kUInt16).has_value(); }

bool is_hidden_by_clamp(const Graph& graph, ValueId value) {
  const Node* reader = graph.sole_reader(value);
  const Node* producer = graph.producer(value);
  return reader != nullptr && reader->op.is<ops::Clamp>() && !graph.encoding(reader->output()) &&
         (producer == nullptr || !(has_fixed_output(*producer) || producer->op.selects_values()));
}

Statistics collect_statistics(const Graph& graph, const Samples& samples, const std::vector<ValueId>& twins,
                              Products& products) {
  Statistics statistics;
  statistics.values.resize(graph.value_count());
  statistics.softmax_depths.resize(graph.node_count());
  Runner runner(graph, samples, Runner::Use::kWatching);
  find_peaks(graph, samples, runner, statistics);
  fill_bins(graph, samples, runner, statistics, products);
  for (size_t index = 0; index < twins.size(); ++index) {
    if (statistics.values[index].count > 0 || index_of(twins[index]) == index) continue;
    statistics.values[index] = statistics.values[index_of(twins[index])];
    if (const Node* node = graph.producer(static_cast<ValueId>(index)))
      statistics.softmax_depths[index_of(node->id)] =
          statistics.softmax_depths[index_of(graph.producer(twins[index])->id)];
  }
  return statistics;
}

}  // namespace npuc::calibrate
