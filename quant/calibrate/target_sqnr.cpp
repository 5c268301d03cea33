// An estimate only orders the choices. Every figure that decides is measured, on the model as it would be written.

#include "quant/calibrate/target_sqnr.h"

#include <algorithm>

#include "quant/calibrate/widening_order.h"

namespace npuc::calibrate {
namespace {

constexpr size_t kMostRemovalsTried = 12;

// The last choice for each layer, in the order of their first.
std::vector<LayerChoice> net_choices(std::span<const LayerChoice> choices) {
  std::vector<LayerChoice> result;
  for (const LayerChoice& choice : choices) {
    const auto known =
        std::find_if(result.begin(), result.end(), [&](const LayerChoice& other) { return other.glob == choice.glob; });
    (known != result.end() ? *known : result.emplace_back()) = choice;
  }
  return result;
}

// In multiply-adds times the bits of both operands.
double cost_of(const Calibration& calibration, const Plan& plan) {
  const Graph& graph = calibration.graph();
  const Widths widths(graph, calibration.groups(), plan);
  double cost = 0;
  for (const NodeId id : graph.sorted_nodes()) {
    const Scheme& scheme = widths.nodes[index_of(id)];
    cost += static_cast<double>(work_of(graph, graph.node(id))) * scheme.activation_bits * scheme.weight_bits;
  }
  return cost;
}

std::vector<LayerChoice> without(std::vector<LayerChoice> layers, const std::string& name) {
  std::erase_if(layers, [&](const LayerChoice& layer) { return layer.glob == name; });
  return layers;
}

}  // namespace

Plan with_choices(Plan plan, const std::vector<LayerChoice>& layers) {
  plan.layers.insert(plan.layers.begin(), layers.begin(), layers.end());
  return plan;
}

Widening widen_to(double target_db, Calibration& calibration, const Plan& plan, const Samples& samples,
                  const Stages& stages) {
  Runner reference(calibration.graph(), samples, Runner::Use::kOutputs);
  const auto tried = [&](std::vector<LayerChoice> layers) {
    Report ignored;
    const Graph graph = stages.finish_trial(encode(calibration, with_choices(plan, layers)), ignored);
    return Widening{std::move(layers), measure_noise(reference, graph, samples).worst_sqnr_db()};
  };
  Widening narrowest = tried({});
  if (narrowest.sqnr_db >= target_db) return narrowest;

  const std::vector<LayerChoice> order = widening_order(
      calibration, plan, measure_layers(calibration, plan, Probe(calibration.graph(), reference, samples)));
  Widening best = tried(net_choices(order));
  if (best.sqnr_db < target_db) return best.sqnr_db > narrowest.sqnr_db ? best : narrowest;
  for (size_t too_few = 0, enough = order.size(); enough - too_few > 1;) {
    const size_t count = (too_few + enough) / 2;
    Widening trial = tried(net_choices(std::span(order).first(count)));
    (trial.sqnr_db >= target_db ? enough : too_few) = count;
    if (trial.sqnr_db >= target_db) best = std::move(trial);
  }

  // A late choice that gains much can make earlier ones needless. Try without the dearest.
  std::vector<std::pair<double, std::string>> by_cost_without;
  for (const LayerChoice& layer : best.layers) {
    by_cost_without.emplace_back(cost_of(calibration, with_choices(plan, without(best.layers, layer.glob))),
                                 layer.glob);
  }
  std::sort(by_cost_without.begin(), by_cost_without.end());
  by_cost_without.resize(std::min(by_cost_without.size(), kMostRemovalsTried));
  for (const auto& [cost, name] : by_cost_without) {
    Widening trial = tried(without(best.layers, name));
    if (trial.sqnr_db >= target_db) best = std::move(trial);
  }
  return best;
}

}  // namespace npuc::calibrate
