#include "quant/calibrate/ranges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "quant/calibrate/response.h"

namespace npuc::calibrate {
namespace {

constexpr int kPointsPastThePeak = 256;

// Headroom for new data: one new sample in n + 1 exceeds the peak of the n that were seen. It is modelled as a scaled
// copy of them, whose peak is higher by an exponentially distributed multiple of Peaks::spread(). 16-bit ranges have
// steps to spare, so they grow to cover it.
struct Excess {
  double spreads;
  double probability;
};
constexpr std::array<Excess, 5> kExcesses = {{{0.5, 0.63}, {1.5, 0.23}, {3, 0.12}, {5, 0.016}, {8, 0.002}}};

ops::Bounds known_bounds(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  while (node != nullptr && node->op.selects_values() && !node->op.all_inputs_alike())
    node = graph.producer(node->input());
  if (node == nullptr) return {};
  if (ops::is_weighted(node->op)) return ops::fused_clamp(node->op);
  if (const auto* clamp = node->op.get_if<ops::Clamp>()) return clamp->bounds;
  return has_fixed_output(*node) ? ops::Bounds{-1, 1} : ops::Bounds{};
}

// Whether the value is an output, or feeds a Softmax, ArgMax, ArgMin or TopK. Its peaks decide the result, so they are
// never clipped.
bool is_ranked(const Graph& graph, ValueId value) {
  const std::span<const Use> uses = graph.uses(value);
  return graph.is_output(value) || std::any_of(uses.begin(), uses.end(), [&](Use use) {
           const Op& op = graph.node(use.node).op;
           return op.is<ops::Softmax>() || op.is<ops::ArgReduce>() || op.is<ops::TopK>();
         });
}

// How far below zero a Softmax's input matters. All lower scores of a row together give less than half an output step.
float depth_that_matters(const Graph& graph, const Statistics& statistics, ValueId value, int bits) {
  const Node* reader = graph.sole_reader(value);
  const auto* softmax = reader != nullptr ? reader->op.get_if<ops::Softmax>() : nullptr;
  if (softmax == nullptr || softmax->log) return ops::Bounds::kInfinity;
  const Peaks& depths = statistics.softmax_depths[index_of(reader->id)];
  const double margin =
      std::log(static_cast<double>(graph.shape(value)[softmax->axis] + 1)) + (bits + 1) * std::log(2.0);
  return static_cast<float>(depths.largest + (bits == 16 ? 8 : 2) * depths.spread() + margin);
}

// Past this magnitude, the function that reads the value is flat to within a step.
float flat_beyond(const Graph& graph, ValueId value, int bits) {
  using enum ops::Unary::Kind;
  const Node* reader = validation::sole_reader_past_views(graph, value);
  const auto* unary = reader != nullptr ? reader->op.get_if<ops::Unary>() : nullptr;
  const auto steps = static_cast<float>(std::exp2(bits));
  if (unary != nullptr && unary->kind == kSigmoid) return std::log(4 * steps);
  if (unary != nullptr && unary->kind == kTanh) return std::log(4 * steps) / 2;
  // Atan nears its limit only as 1 / x. At this magnitude, clipping costs as much as one step of the input.
  if (unary != nullptr && unary->kind == kAtan) return std::sqrt(steps / 2);
  return ops::Bounds::kInfinity;
}

// The range that a sum of a few rows gathered from a table can reach. The samples may miss the extreme rows or sums.
Range range_of_summed_rows(const Graph& graph, ValueId value) {
  constexpr int64_t kMostRows = 4;
  const Node* sum = graph.producer_if<ops::Reduce>(behind_views(graph, value));
  if (sum == nullptr || sum->op.get<ops::Reduce>().kind != ops::Reduce::Kind::kSum) return {};
  const Node* lookup = graph.producer_if<ops::Gather>(behind_views(graph, sum->input()));
  const int64_t rows = element_count(permuted(graph.shape(sum->input()), sum->op.get<ops::Reduce>().axes));
  if (lookup == nullptr || graph.constant(lookup->input()) == nullptr || rows > kMostRows) return {};
  const Range row = range_of(*graph.constant(lookup->input()));
  return {row.below * static_cast<float>(rows), row.above * static_cast<float>(rows)};
}

// The magnitudes of one tensor of Group::exits, on one side of zero.
struct Population {
  ValueId value;
  const Side* side;
  float limit;  // Nothing lies past it, or nothing past it counts.
  bool keeps_peak;

  double peak() const { return std::min(side->peaks.largest, limit); }
  double reach() const {
    return std::min<double>(side->peaks.largest + kExcesses.back().spreads * side->peaks.spread(), limit);
  }
};

// For each point at which one side of the range could end, the squared error of clipping there.
class Ends {
 public:
  Ends(const Graph& graph, const std::vector<Population>& populations, float sign) {
    double peak = 0;
    double reach = 0;
    double kept = 0;
    for (const Population& population : populations) {
      peak = std::max(peak, population.peak());
      reach = std::max(reach, std::min<double>(population.reach(), std::numeric_limits<float>::max()));
      if (population.keeps_peak) kept = std::max(kept, population.peak());
    }
    for (int i = 0; i <= kBins; ++i) points_.push_back(static_cast<float>(peak * i / kBins));
    for (int i = 1; reach > peak && i <= kPointsPastThePeak; ++i)
      points_.push_back(static_cast<float>(peak + (reach - peak) * i / kPointsPastThePeak));
    first_ = point_at(kept);
    clipping_.resize(points_.size());
    std::vector<float> numbers = points_;
    for (float& number : numbers) number *= sign;
    for (const Population& population : populations)
      add(mass_of(population), response_to(graph, population.value, numbers));
  }

  float point(size_t index) const { return points_[index]; }

  // What an error of variance 1 in every value costs.
  double sensitivity() const { return sensitivity_; }

  // The best end, if the range also spans `other` and its squared width costs `price`.
  size_t best(double other, double price) const {
    const auto cost = [&](size_t i) { return clipping_[i] + price * (points_[i] + other) * (points_[i] + other); };
    size_t result = std::max<size_t>(kBins, first_);
    for (size_t i = first_; i < points_.size(); ++i) result = cost(i) < cost(result) ? i : result;
    return result;
  }

 private:
  size_t point_at(double magnitude) const {
    return std::lower_bound(points_.begin(), points_.end() - 1, static_cast<float>(magnitude)) - points_.begin();
  }

  std::vector<double> mass_of(const Population& population) const {
    const Peaks& peaks = population.side->peaks;
    std::vector<double> mass(points_.size());
    for (size_t bin = 0; bin < population.side->counts.size(); ++bin) {
      const auto count = static_cast<double>(population.side->counts[bin]);
      if (count == 0) continue;
      const auto place = [&](double peak, double share) {
        mass[point_at(std::min<double>(peak * static_cast<double>(bin + 1) / kBins, population.limit))] +=
            count * share;
      };
      place(peaks.largest, 1);
      for (const Excess& excess : kExcesses)
        place(peaks.largest + excess.spreads * peaks.spread(), excess.probability / static_cast<double>(peaks.count));
    }
    return mass;
  }

  void add(const std::vector<double>& mass, const std::vector<float>& response) {
    // Over the points past the current one: the mass, and the sums of its distance and squared distance in response.
    double beyond = 0;
    double distances = 0;
    double squares = 0;
    for (size_t i = points_.size() - 1; i > 0; --i) {
      const double rise = double{response[i]} - response[i - 1];
      const double run = double{points_[i]} - points_[i - 1];
      if (run > 0) sensitivity_ += mass[i] * (rise / run) * (rise / run);
      beyond += mass[i];
      squares += (2 * distances + beyond * rise) * rise;
      distances += beyond * rise;
      clipping_[i - 1] += squares;
    }
  }

  std::vector<float> points_;
  std::vector<double> clipping_;
  double sensitivity_ = 0;
  size_t first_ = 0;
};

Range least_error(const Ends& below, const Ends& above, int bits) {
  const double steps = std::exp2(bits) - 1;
  const double price = (below.sensitivity() + above.sensitivity()) / (12 * steps * steps);
  Range range{below.point(kBins), above.point(kBins)};
  for (int round = 0; round < 4; ++round) {
    range.below = below.point(below.best(range.above, price));
    range.above = above.point(above.best(range.below, price));
  }
  return range;
}

// Leaves out at most this share of the values that are not zero.
float end_without(const Population& population, double share, const ValueStatistics& known) {
  const auto total = [](const Side& side) {
    return static_cast<double>(std::accumulate(side.counts.begin(), side.counts.end(), int64_t{0}));
  };
  double spare = population.keeps_peak ? 0 : share * (total(known.below) + total(known.above));
  const std::vector<int64_t>& counts = population.side->counts;
  size_t bins = counts.size();
  while (bins > 1 && (spare -= static_cast<double>(counts[bins - 1])) >= 0) --bins;
  return std::min(population.side->peaks.largest * (static_cast<float>(bins) / kBins), population.limit);
}

// Puts every integer on the grid, so that a comparison or a Cast sees it exactly. The range must fit the steps.
Range on_whole_steps(const Range& range, int bits) {
  const float steps = std::exp2(static_cast<float>(bits)) - 1;
  const Range whole{std::ceil(range.below), std::ceil(range.above)};
  const float width = steps / std::exp2(std::floor(std::log2(steps / (whole.below + whole.above))));
  return {whole.below, width - whole.below};
}

}  // namespace

Range Range::covering(const Range& other) const { return {std::max(below, other.below), std::max(above, other.above)}; }

Range range_of(const Tensor& constant) {
  Range range;
  for (const float value : constant.to_floats()) {
    require(std::isfinite(value), "a constant that it reads holds {}, which no range can hold", value);
    range = range.covering({-value, value});
  }
  return range;
}

Range choose_range(const Graph& graph, const Statistics& statistics, const Group& group, int bits,
                   const RangeOptions& options) {
  using enum RangeOptions::Method;
  Range tables;
  for (const ValueId table : group.tables) tables = tables.covering(range_of(*graph.constant(table)));

  std::vector<Population> below;
  std::vector<Population> above;
  Range range;
  bool is_exact = group.exits.size() == 1;
  bool is_whole = group.tables.empty();
  Range reach;
  bool is_looked_up = !group.tables.empty();
  for (const ValueId value : group.exits) {
    const ValueId measured = behind_views(graph, value);
    const ValueStatistics& known = statistics.values[index_of(measured)];
    const ops::Bounds bounds = known_bounds(graph, value);
    const float flat = flat_beyond(graph, value, bits);
    const float depth = std::min(depth_that_matters(graph, statistics, value, bits), flat);
    tables = tables.covering(range_of_summed_rows(graph, value));
    const bool keeps_peaks = is_ranked(graph, value);
    below.push_back({value, &known.below, std::clamp(-bounds.min, 0.0F, depth), keeps_peaks});
    above.push_back({value, &known.above, std::clamp(bounds.max, 0.0F, flat), keeps_peaks});
    const double share = options.method == kPercentile ? 1 - options.percentile / 100 : 0;
    range = range.covering({end_without(below.back(), share, known), end_without(above.back(), share, known)});
    reach = reach.covering({static_cast<float>(below.back().reach()), static_cast<float>(above.back().reach())});
    is_whole = is_whole && known.is_whole;
    is_exact = is_exact && known.fits_8_bits && graph.type(value).elements() * statistics.samples >= kBins / 16;
  }
  for (const Range& wanted : {reach, range}) {
    const bool fits = std::ceil(wanted.below) + std::ceil(wanted.above) < std::exp2(bits);
    if (is_whole && fits && !wanted.is_empty()) return on_whole_steps(wanted, bits);
  }
  for (const ValueId value : group.values) {
    const Node* producer = graph.producer(value);
    is_looked_up =
        is_looked_up && producer != nullptr && producer->op.selects_values() && !producer->op.all_inputs_alike();
  }
  if (options.method == kLeastError && !is_exact && !is_looked_up)
    range = least_error({graph, below, -1}, {graph, above, 1}, bits);
  return range.covering(tables);
}

Encoding encoding_for(Range range, int bits, bool symmetric) {
  constexpr double kFinestStep = 1e-20;  // Its product with a weight's step must still be an ordinary float.
  if (range.is_empty()) range = {1, 1};
  const DataType dtype = bits == 16 ? DataType::kUInt16 : DataType::kUInt8;
  const double steps = std::exp2(bits) - 1;
  const double width = symmetric ? std::max(range.below, range.above) * steps / std::floor(steps / 2)
                                 : double{range.below} + range.above;
  const double scale = std::max(width / steps, kFinestStep);
  return Encoding::per_tensor(
      dtype, static_cast<float>(scale),
      static_cast<int32_t>(symmetric ? std::ceil(steps / 2) : std::nearbyint(range.below / scale)));
}

}  // namespace npuc::calibrate
