#include "quant/calibrate/widening_order.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <queue>
#include <set>
#include <tuple>
#include <utility>

#include "core/ir/ops/weighted.h"
#include "core/support/interruption.h"
#include "quant/calibrate/cost.h"

namespace npuc::calibrate {
namespace {

using NodeSchemes = std::map<NodeId, Scheme>;

struct Effect {
  Noise gain;
  double cost = 0;
  int64_t multiply_adds_to_the_cpu = 0;
};

bool covers(const Scheme& a, const Scheme& b) {
  if (a.is_float() || b.is_float()) return a.rung() >= b.rung();
  return a.activation_bits >= b.activation_bits && a.weight_bits >= b.weight_bits;
}

// The noise and the cost of a plan, kept up to date as it widens. A tensor is as noisy as the narrowest node beside it.
class Estimate {
 public:
  Estimate(const Calibration& calibration, const Plan& plan, const Sensitivity& sensitivity)
      : graph_(calibration.graph()),
        groups_(calibration.groups()),
        layers_(calibration.layers()),
        products_(calibration.products()),
        sensitivity_(sensitivity),
        first_weight_bits_(plan.scheme.weight_bits),
        widths_(calibration.widths(plan)),
        beside_(groups_.size()),
        rungs_(groups_.size()),
        weighted_nodes_(layers_.size()),
        noise_(sensitivity.weights[0].size()) {
    for (LayerId layer = 0; layer < layers_.size(); ++layer) {
      for (const NodeId id : layers_[layer].nodes) {
        weighted_nodes_[layer] += products_.index_for(id) ? 1 : 0;
        cost_ += cost_of(graph_, graph_.node(id), scheme_of(id));
        for (const size_t group : rounded_by(id)) {
          beside_[group].push_back(id);
          ++rungs_[group][static_cast<size_t>(scheme_of(id).rung())];
        }
      }
      for (const NodeId id : layers_[layer].nodes) noise_ += weight_noise(id, scheme_of(id));
    }
    for (size_t group = 0; group < groups_.size(); ++group) {
      noise_ += group_noise(group, rungs_[group]);
      cost_ += group_cost(group, rungs_[group]);
    }
  }

  const Noise& noise() const { return noise_; }
  double cost() const { return cost_; }
  const Scheme& scheme_of(NodeId id) const { return widths_.nodes[index_of(id)]; }
  bool is_chosen(LayerId layer) const { return widths_.is_chosen[index_of(layers_[layer].nodes[0])]; }
  bool has_weights(LayerId layer) const { return weighted_nodes_[layer] > 0; }

  std::set<LayerId> layers_beside(const std::vector<size_t>& groups) const {
    std::set<LayerId> layers;
    for (const size_t group : groups) {
      for (const NodeId id : beside_[group]) layers.insert(*layers_.layer_of(id));
    }
    return layers;
  }

  // The nodes that change, with those that follow a 16-bit choice.
  NodeSchemes changes_for(const Choices& choices) const {
    NodeSchemes changes;
    std::set<size_t> widened;
    for (const auto& [layer, scheme] : choices) {
      for (const NodeId id : layers_[layer].nodes) {
        changes.emplace(id, scheme);
        if (scheme.activation_bits < 16) continue;
        for (const size_t group : groups_widened_by(groups_, graph_.node(id))) widened.insert(group);
      }
    }
    for (const size_t group : widened) {
      for (const NodeId id : beside_[group]) {
        if (!widths_.is_chosen[index_of(id)] && scheme_of(id).activation_bits == 8)
          changes.emplace(id, with_16_bit_activations(scheme_of(id)));
      }
    }
    return changes;
  }

  Effect effect_of(const NodeSchemes& changes) const {
    Effect effect{Noise(noise_.size())};
    for (const auto& [id, scheme] : changes) {
      const Node& node = graph_.node(id);
      effect.cost += cost_of(graph_, node, scheme) - cost_of(graph_, node, scheme_of(id));
      if (products_.index_for(id)) effect.gain += weight_noise(id, scheme_of(id)) - weight_noise(id, scheme);
      if (scheme.on_cpu && !scheme_of(id).on_cpu)
        effect.multiply_adds_to_the_cpu += ops::multiply_adds(node.op, graph_.signature(node));
    }
    for (const auto& [group, rungs] : rungs_after(changes)) {
      effect.gain += group_noise(group, rungs_[group]) - group_noise(group, rungs);
      effect.cost += group_cost(group, rungs) - group_cost(group, rungs_[group]);
    }
    return effect;
  }

  // Gives the groups that changed.
  std::vector<size_t> apply(const Choices& choices, const NodeSchemes& changes, const Effect& effect) {
    std::vector<size_t> changed;
    for (const auto& [group, rungs] : rungs_after(changes)) {
      if (rungs != rungs_[group]) changed.push_back(group);
      rungs_[group] = rungs;
    }
    for (const auto& [id, scheme] : changes) {
      widths_.nodes[index_of(id)] = scheme;
      if (choices.contains(*layers_.layer_of(id))) widths_.is_chosen[index_of(id)] = true;
    }
    noise_ -= effect.gain;
    cost_ += effect.cost;
    return changed;
  }

 private:
  using Rungs = std::array<int, 4>;  // How many of the nodes beside a group are on each Rung.

  std::vector<size_t> rounded_by(NodeId id) const {
    const Node& node = graph_.node(id);
    return follows_its_input(groups_, node) ? std::vector<size_t>() : groups_touched_by(groups_, node);
  }

  std::map<size_t, Rungs> rungs_after(const NodeSchemes& changes) const {
    std::map<size_t, Rungs> after;
    for (const auto& [id, scheme] : changes) {
      for (const size_t group : rounded_by(id)) {
        Rungs& rungs = after.try_emplace(group, rungs_[group]).first->second;
        --rungs[static_cast<size_t>(scheme_of(id).rung())];
        ++rungs[static_cast<size_t>(scheme.rung())];
      }
    }
    return after;
  }

  static size_t narrowest(const Rungs& rungs) {
    return std::find_if(rungs.begin(), rungs.end() - 1, [](int count) { return count > 0; }) - rungs.begin();
  }

  const Noise& group_noise(size_t group, const Rungs& rungs) const {
    return sensitivity_.groups[group][narrowest(rungs)];
  }

  double group_cost(size_t group, const Rungs& rungs) const {
    const std::vector<ValueId>& exits = groups_[group].exits;
    double cost = 0;
    for (size_t rung = narrowest(rungs) + 1; rung < rungs.size() && !exits.empty(); ++rung) {
      if (rungs[rung] > 0) {
        cost += conversion_cost(graph_.type(exits.back()).elements(), static_cast<Rung>(narrowest(rungs)),
                                static_cast<Rung>(rung));
      }
    }
    return cost;
  }

  Noise weight_noise(NodeId id, const Scheme& scheme) const {
    constexpr int kBitsOfHalf = 13;  // fp16's worth in integer bits, for a weight a few times below its channel's peak.
    if (!products_.index_for(id) || scheme.on_cpu) return Noise(noise_.size());
    const LayerId layer = *layers_.layer_of(id);
    const int bits = scheme.is_float() ? kBitsOfHalf : scheme.weight_bits;
    return sensitivity_.weights[layer] * (std::exp2(2.0 * (first_weight_bits_ - bits)) / weighted_nodes_[layer]);
  }

  const Graph& graph_;
  const Groups& groups_;
  const Layers& layers_;
  const Products& products_;
  const Sensitivity& sensitivity_;
  int first_weight_bits_;
  Widths widths_;
  std::vector<std::vector<NodeId>> beside_;  // By group.
  std::vector<Rungs> rungs_;                 // By group.
  std::vector<int> weighted_nodes_;          // By layer.
  Noise noise_;
  double cost_ = 0;
};

struct Move {
  LayerId layer;
  Scheme scheme;
  bool takes_its_readers;  // A float tensor needs float layers at both ends.
};

class Orderer {
 public:
  Orderer(const Calibration& calibration, const Plan& plan, const Choices& fixed, const Sensitivity& sensitivity,
          double budget)
      : calibration_(calibration),
        fixed_(fixed),
        sensitivity_(sensitivity),
        estimate_(calibration, plan, sensitivity),
        wide_(with_16_bit_activations(plan.scheme)),
        moves_of_(calibration.layers().size()) {
    const Graph& graph = calibration.graph();
    for (const NodeId id : graph.sorted_nodes())
      room_on_the_cpu_ += ops::multiply_adds(graph.node(id).op, graph.signature(graph.node(id)));
    room_on_the_cpu_ /= 2;
    for (LayerId layer = 0; layer < moves_of_.size(); ++layer) {
      if (!fixed.contains(layer)) list_moves(layer, plan.scheme, budget);
    }
    steps_.push_back({{}, estimate_.cost(), estimate_.noise().max()});
  }

  // Takes moves until no part is noisier than this, or none helps. Parts that are quieter count for nothing.
  void reach(double goal) {
    goal_ = goal;
    queue_ = {};
    for (size_t move = 0; move < moves_.size(); ++move) offer(move);
    while (!queue_.empty() && (estimate_.noise().max() > goal || queue_.top().first >= kFree)) {
      check_interruption();
      const auto [known_worth, move] = queue_.top();
      queue_.pop();
      const Choices choices = choices_for(moves_[move]);
      const NodeSchemes changes = estimate_.changes_for(choices);
      const Effect effect = estimate_.effect_of(changes);
      const double worth = worth_of(effect);
      if (worth <= 0) continue;
      if (worth < 0.99 * known_worth) {
        queue_.emplace(worth, move);
        continue;
      }
      room_on_the_cpu_ -= effect.multiply_adds_to_the_cpu;
      const std::vector<size_t> changed = estimate_.apply(choices, changes, effect);
      steps_.push_back({choices, effect.cost, estimate_.noise().max()});
      for (const LayerId layer : estimate_.layers_beside(changed)) {
        for (const size_t other : moves_of_[layer]) offer(other);
      }
    }
  }

  std::vector<Step> take_steps() { return std::move(steps_); }

 private:
  // The worth of a move that saves more in Converts than it costs.
  static constexpr double kFree = std::numeric_limits<double>::max();

  void list_moves(LayerId layer, const Scheme& first, double budget) {
    const auto add = [&](const Scheme& scheme, bool takes_its_readers) {
      moves_of_[layer].push_back(moves_.size());
      moves_.push_back({layer, scheme, takes_its_readers});
    };
    const Target& target = calibration_.options().target;
    for (const Scheme& scheme : wider_schemes(first, target)) {
      if (scheme.name != first.name && (estimate_.has_weights(layer) || scheme.name == wide_.name)) add(scheme, false);
    }
    if (target.has_fp16 && estimate_.has_weights(layer)) add(kFp16, false);
    if (target.has_fp16) add(kFp16, true);

    // Ordinary fp16 rounding (11 bits) stays far below this noise. More means a range that the NPU cannot hold.
    constexpr double kAbnormalNoise = 1e-5;
    double in_16_bits = 0;
    double in_fp16 = target.has_fp16 ? 0 : std::numeric_limits<double>::infinity();
    for (const size_t group : sensitivity_.groups_of[layer]) {
      in_16_bits += sensitivity_.groups[group][static_cast<size_t>(Rung::k16Bits)].max();
      in_fp16 += sensitivity_.groups[group][static_cast<size_t>(Rung::kFloat16)].max();
    }
    if (std::min(in_16_bits, in_fp16) > std::max(kAbnormalNoise, budget / 50)) add(kCpu, true);
  }

  // Never narrower than a layer is already.
  void choose(Choices& choices, LayerId layer, const Scheme& scheme) const {
    if (fixed_.contains(layer)) return;
    for (const NodeId id : calibration_.layers()[layer].nodes) {
      const Scheme& now = estimate_.scheme_of(id);
      const bool is_forced_float = now.is_float() && !estimate_.is_chosen(layer);  // A Cast.
      if (!is_forced_float && (!covers(scheme, now) || (estimate_.is_chosen(layer) && covers(now, scheme)))) return;
    }
    choices.emplace(layer, scheme);
  }

  Choices choices_for(const Move& move) const {
    Choices choices;
    choose(choices, move.layer, move.scheme);
    if (!move.scheme.is_float()) return choices;
    if (move.takes_its_readers) {
      for (const LayerId layer : estimate_.layers_beside(sensitivity_.groups_of[move.layer]))
        choose(choices, layer, move.scheme);
    }
    // Gives a float layer's neighbours 16 bits explicitly. Readers inherit 16 bits from a 16-bit layer, but not from a
    // float one.
    std::vector<size_t> written;
    for (const auto& [layer, scheme] : choices) {
      for (const NodeId id : calibration_.layers()[layer].nodes) {
        for (const size_t group : groups_widened_by(calibration_.groups(), calibration_.graph().node(id)))
          written.push_back(group);
      }
    }
    for (const LayerId layer : estimate_.layers_beside(written)) choose(choices, layer, wide_);
    return choices;
  }

  double worth_of(const Effect& effect) const {
    if (effect.multiply_adds_to_the_cpu > room_on_the_cpu_) return 0;
    if (effect.cost < -1 && effect.gain.min() >= 0) return kFree;
    double gain = 0;
    for (size_t part = 0; part < effect.gain.size(); ++part) {
      if (estimate_.noise()[part] > goal_ || effect.gain[part] < 0) gain += effect.gain[part];
    }
    return gain > 1e-6 * goal_ ? gain / std::max(effect.cost, 1.0) : 0;
  }

  void offer(size_t move) {
    const double worth = worth_of(estimate_.effect_of(estimate_.changes_for(choices_for(moves_[move]))));
    if (worth > 0) queue_.emplace(worth, move);
  }

  const Calibration& calibration_;
  const Choices& fixed_;
  const Sensitivity& sensitivity_;
  Estimate estimate_;
  Scheme wide_;
  std::vector<Move> moves_;
  std::vector<std::vector<size_t>> moves_of_;  // By layer.
  std::priority_queue<std::pair<double, size_t>> queue_;
  std::vector<Step> steps_;
  int64_t room_on_the_cpu_ = 0;
  double goal_ = 0;
};

}  // namespace

std::vector<Step> widening_order(const Calibration& calibration, const Plan& plan, const Choices& fixed,
                                 const Sensitivity& sensitivity, double budget) {
  Orderer orderer(calibration, plan, fixed, sensitivity, budget);
  // The estimate may be off either way, so the order goes on well past the budget.
  for (int round = -2; round <= 6; ++round) orderer.reach(std::ldexp(budget, -round));
  return orderer.take_steps();
}

}  // namespace npuc::calibrate
