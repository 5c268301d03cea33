#include "quant/calibrate/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "quant/calibrate/encode.h"
#include "quant/calibrate/fragile.h"
#include "validate/parallel.h"

namespace npuc::calibrate {
namespace {

constexpr size_t kWays = 4;
constexpr size_t kMostRunsAt8Bits = 96;
constexpr size_t kMostRunsOtherwise = 48;
constexpr double kShareThatMatters = 1.0 / 16;

// One layer's tensors or weights, at one precision.
struct Source {
  LayerId layer;
  double guess;  // Within a stretch that is not split further, the noise is shared out by this.
};

using Round = std::function<void(Graph&, LayerId)>;

class Prober {
 public:
  Prober(const Calibration& calibration, const Judge& judge, double budget, const std::function<void()>& on_run)
      : graph_(judge.parts().with_judged_outputs(calibration.graph())),
        judge_(judge),
        budget_(budget),
        on_run_(on_run) {
    constexpr int64_t kMostBytesInFlight = int64_t{1} << 30;  // Each run packs the weights anew.
    int64_t bytes = 1;
    for (const Product& product : calibration.products()) bytes += product.weight().type.bytes();
    threads_ = static_cast<int>(std::clamp<int64_t>(kMostBytesInFlight / bytes, 1, calibration.threads()));
    if (bytes > kMostBytesInFlight / 2) first_pieces_of_weights_ = 2 * kWays;
  }

  // A run holds a float copy of the weights that it rounds, so a large model's are never rounded all at once.
  size_t first_pieces_of_weights() const { return first_pieces_of_weights_; }

  // The noise of each source.
  std::vector<Noise> attribute(const std::vector<Source>& sources, const Round& round, size_t most_runs,
                               size_t first_pieces = 1) const {
    if (sources.empty()) return {};
    std::vector<Stretch> stretches = measured(split(sources, first_pieces), round);
    for (size_t runs = stretches.size(); runs < most_runs;) {
      const auto worst = std::ranges::max_element(
          stretches, {}, [](const Stretch& each) { return each.sources.size() > 1 ? each.noise.max() : 0; });
      if (worst->sources.size() == 1 || worst->noise.max() < kShareThatMatters * budget_) break;
      const std::vector<Stretch> pieces = measured(split(worst->sources, kWays), round);
      runs += pieces.size();
      stretches.insert(stretches.erase(worst), pieces.begin(), pieces.end());
    }
    std::vector<Noise> noises;
    for (const Stretch& stretch : stretches) {
      double total = 0;
      for (const Source& source : stretch.sources) total += source.guess;
      for (const Source& source : stretch.sources) noises.emplace_back(stretch.noise * (source.guess / total));
    }
    return noises;
  }

 private:
  struct Stretch {
    std::span<const Source> sources;
    Noise noise;
  };

  // Splits into pieces of about equal guessed noise amplitude, so that a layer that looks noisy is isolated early.
  static std::vector<Stretch> split(std::span<const Source> sources, size_t most_ways) {
    std::vector<Stretch> pieces;
    for (size_t ways = std::min(most_ways, sources.size()); ways > 0; --ways) {
      double total = 0;
      for (const Source& source : sources) total += std::sqrt(source.guess);
      size_t count = 1;
      for (double taken = std::sqrt(sources[0].guess); count + ways <= sources.size(); ++count) {
        const double next = std::sqrt(sources[count].guess);
        if (ways > 1 && taken + next / 2 > total / static_cast<double>(ways)) break;
        taken += next;
      }
      pieces.push_back({sources.first(count), {}});
      sources = sources.subspan(count);
    }
    return pieces;
  }

  std::vector<Stretch> measured(std::vector<Stretch> stretches, const Round& round) const {
    validation::for_each_index(stretches.size(), threads_, [&](size_t index) {
      Graph graph = graph_;
      for (const Source& source : stretches[index].sources) round(graph, source.layer);
      stretches[index].noise = judge_.probe(graph);
    });
    for (size_t i = 0; i < stretches.size(); ++i) on_run_();
    return stretches;
  }

  Graph graph_;
  const Judge& judge_;
  double budget_;
  const std::function<void()>& on_run_;
  int threads_ = 1;
  size_t first_pieces_of_weights_ = 1;
};

// Rounds the value to the encoding or, with none, to fp16.
void round_value(Graph& graph, ValueId value, const std::optional<Encoding>& encoding) {
  const std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
  const ValueId rounded =
      encoding ? graph.add(ops::Convert{}, {graph.add(ops::Convert{}, {value}, {}, encoding)})
               : graph.add(ops::Cast{DataType::kFloat32}, {graph.add(ops::Cast{DataType::kFloat16}, {value})});
  for (const Use use : uses) graph.set_input(use, rounded);
  for (size_t port = 0; graph.is_output(value); ++port) {
    if (graph.outputs()[port].value == value) graph.set_output(port, rounded);
  }
}

// Gives the nodes the values that their encoded constants stand for. The steps of an RNN share theirs.
void take_constants(Graph& graph, const Graph& encoded, const std::vector<NodeId>& nodes, bool of_products) {
  std::map<ValueId, ValueId> taken;
  for (const NodeId id : nodes) {
    const Node& node = encoded.node(id);
    for (uint32_t slot = 0; slot < node.inputs.size() && ops::is_weighted(node.op) == of_products; ++slot) {
      const Tensor* constant = encoded.constant(node.input(slot));
      // A table is rounded with the rows that are picked from it.
      if (constant == nullptr || is_table(node, slot) || !(of_products || constant->type.encoding)) continue;
      const auto [known, is_new] = taken.try_emplace(node.input(slot));
      if (is_new) known->second = graph.add_constant(Tensor::of(constant->type.shape, constant->to_floats()));
      graph.set_input({id, slot}, known->second);
    }
  }
}

std::vector<std::vector<size_t>> groups_by_layer(const Calibration& calibration) {
  std::vector<std::vector<size_t>> result(calibration.layers().size());
  std::vector<bool> is_taken(calibration.groups().size());
  for (const NodeId id : calibration.graph().sorted_nodes()) {
    const std::optional<LayerId> layer = calibration.layers().layer_of(id);
    if (!layer) continue;
    for (const size_t group : groups_widened_by(calibration.groups(), calibration.graph().node(id))) {
      if (!is_taken[group]) result[*layer].push_back(group);
      is_taken[group] = true;
    }
  }
  return result;
}

void measure_activations(Calibration& calibration, const Scheme& scheme, const Prober& prober, Sensitivity& result) {
  const Groups& groups = calibration.groups();
  Graph encoded = calibration.graph();
  std::vector<std::optional<Encoding>> encodings(groups.size());
  if (!scheme.is_float()) {
    const Widths widths = calibration.widths({scheme, {}});
    encode_activations(encoded, calibration, widths);
    encode_constants(encoded, calibration, widths);
    for (size_t group = 0; group < groups.size(); ++group)
      encodings[group] = calibration.encoding(group, scheme.activation_bits);
  }

  std::vector<double> guesses(groups.size(), 1e-12);
  std::vector<Source> sources;
  for (LayerId layer = 0; layer < result.groups_of.size(); ++layer) {
    double guess = 0;
    for (const size_t group : result.groups_of[layer]) {
      for (const ValueId value : groups[group].exits)
        guesses[group] += own_noise(calibration.statistics_of(value), encodings[group]);
      guess += guesses[group];
    }
    if (guess > 0) sources.push_back({layer, guess});
  }

  const auto round = [&](Graph& graph, LayerId layer) {
    take_constants(graph, encoded, calibration.layers()[layer].nodes, false);
    for (const size_t group : result.groups_of[layer]) {
      for (const ValueId value : groups[group].exits) round_value(graph, value, encodings[group]);
    }
  };
  const std::vector<Noise> noises =
      prober.attribute(sources, round, scheme.activation_bits == 8 ? kMostRunsAt8Bits : kMostRunsOtherwise);
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const size_t group : result.groups_of[sources[i].layer])
      result.groups[group][static_cast<size_t>(scheme.rung())] = noises[i] * (guesses[group] / sources[i].guess);
  }
}

void measure_weights(Calibration& calibration, const Scheme& scheme, const Prober& prober, Sensitivity& result) {
  const Layers& layers = calibration.layers();
  const Graph encoded = encode(calibration, {scheme, {}});
  std::vector<Source> sources;
  for (LayerId layer = 0; layer < layers.size(); ++layer) {
    const auto has_weight = [&](NodeId id) { return calibration.products().index_for(id).has_value(); };
    if (std::ranges::any_of(layers[layer].nodes, has_weight)) sources.push_back({layer, 1});
  }
  const auto round = [&](Graph& graph, LayerId layer) { take_constants(graph, encoded, layers[layer].nodes, true); };
  const std::vector<Noise> noises =
      prober.attribute(sources, round, kMostRunsOtherwise, prober.first_pieces_of_weights());
  for (size_t i = 0; i < sources.size(); ++i) result.weights[sources[i].layer] = noises[i];
}

}  // namespace

Sensitivity measure_sensitivity(Calibration& calibration, const Scheme& scheme, const Judge& judge, double budget,
                                const std::function<void()>& on_run) {
  const Noise none(judge.parts().size());
  Sensitivity result{groups_by_layer(calibration),
                     std::vector(calibration.groups().size(), std::array{none, none, none, none}),
                     std::vector(calibration.layers().size(), none)};
  const Prober prober(calibration, judge, budget, on_run);
  if (scheme.activation_bits == 8) measure_activations(calibration, scheme, prober, result);
  const Scheme wide = with_16_bit_activations(scheme);
  measure_activations(calibration, wide, prober, result);
  if (calibration.options().target.has_fp16) measure_activations(calibration, kFp16, prober, result);
  measure_weights(calibration, scheme, prober, result);
  return result;
}

}  // namespace npuc::calibrate
