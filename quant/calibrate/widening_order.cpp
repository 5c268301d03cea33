#include "quant/calibrate/widening_order.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace npuc::calibrate {
namespace {

// The estimate of what the choices so far have left. A tensor has 8-bit noise while any node beside it runs in 8 bits.
class Estimate {
 public:
  Estimate(const Calibration& calibration, const Plan& plan, const std::vector<Layer>& layers)
      : graph_(calibration.graph()),
        groups_(calibration.groups()),
        layers_(layers),
        widths_(graph_, groups_, plan),
        first_weight_bits_(plan.scheme.weight_bits),
        beside_(groups_.size()),
        noise_(groups_.size()),
        work_(graph_.node_count()) {
    for (const Layer& layer : layers) {
      for (const size_t group : layer.groups)
        noise_[group] = layer.activation_noise / static_cast<double>(layer.groups.size());
      for (const NodeId id : layer.nodes) {
        work_[index_of(id)] = static_cast<double>(work_of(graph_, graph_.node(id)));
        for (const size_t group : groups_touched_by(groups_, graph_.node(id))) beside_[group].insert(id);
      }
    }
  }

  bool is_chosen(size_t layer) const {
    return std::any_of(layers_[layer].nodes.begin(), layers_[layer].nodes.end(),
                       [&](NodeId id) { return widths_.is_chosen[index_of(id)]; });
  }

  // Noise removed for each unit of work, with a multiply-add costing the product of its operands' bits.
  double worth(size_t layer, const Scheme& scheme) const {
    const std::set<NodeId> widened = nodes_widened(layer, scheme);
    std::set<size_t> cleaned;
    double cost = 1;
    for (const NodeId id : widened) {
      cost += work_[index_of(id)] * 8 * scheme_of(id).weight_bits;
      for (const size_t group : groups_touched_by(groups_, graph_.node(id))) {
        const auto is_clean = [&](NodeId other) { return !is_narrow(other) || widened.contains(other); };
        if (std::all_of(beside_[group].begin(), beside_[group].end(), is_clean)) cleaned.insert(group);
      }
    }
    double gain = 0;
    for (const size_t group : cleaned) gain += noise_[group];
    const int weight_bits = scheme_of(layers_[layer].nodes[0]).weight_bits;
    const auto share_left = [&](int bits) { return std::exp2(2.0 * (first_weight_bits_ - bits)); };
    gain += layers_[layer].weight_noise * (share_left(weight_bits) - share_left(scheme.weight_bits));
    for (const NodeId id : layers_[layer].nodes)
      cost += work_[index_of(id)] * scheme.activation_bits * (scheme.weight_bits - weight_bits);
    return gain / cost;
  }

  void choose(size_t layer, const Scheme& scheme) {
    for (const NodeId id : nodes_widened(layer, scheme)) widths_.nodes[index_of(id)].activation_bits = 16;
    for (const NodeId id : layers_[layer].nodes) widths_.nodes[index_of(id)] = scheme;
  }

  const Scheme& scheme_of(NodeId id) const { return widths_.nodes[index_of(id)]; }

 private:
  bool is_narrow(NodeId id) const { return scheme_of(id).activation_bits == 8; }

  std::set<NodeId> nodes_widened(size_t layer, const Scheme& scheme) const {
    std::set<NodeId> nodes;
    if (scheme.activation_bits < 16) return nodes;
    for (const NodeId id : layers_[layer].nodes) {
      nodes.insert(id);
      for (const size_t group : groups_widened_by(groups_, graph_.node(id)))
        nodes.insert(beside_[group].begin(), beside_[group].end());
    }
    std::erase_if(nodes, [&](NodeId id) { return !is_narrow(id) || widths_.is_chosen[index_of(id)]; });
    return nodes;
  }

  const Graph& graph_;
  const Groups& groups_;
  const std::vector<Layer>& layers_;
  Widths widths_;
  int first_weight_bits_;
  std::vector<std::set<NodeId>> beside_;  // By group.
  std::vector<double> noise_;             // By group.
  std::vector<double> work_;              // By node.
};

struct Move {
  size_t layer;
  Scheme scheme;
};

}  // namespace

std::vector<LayerChoice> widening_order(const Calibration& calibration, const Plan& plan,
                                        const std::vector<Layer>& layers) {
  Estimate estimate(calibration, plan, layers);
  const std::vector<Scheme> schemes = wider_schemes(plan.scheme, calibration.options().target);
  std::vector<Move> moves;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const bool has_weights = layers[layer].weight_noise > 0;
    for (size_t i = 1; i < schemes.size() && !estimate.is_chosen(layer); ++i) {
      const bool adds_activation_bits = schemes[i].activation_bits > plan.scheme.activation_bits;
      if (has_weights || (adds_activation_bits && schemes[i].weight_bits == 8)) moves.push_back({layer, schemes[i]});
    }
  }

  std::vector<LayerChoice> order;
  while (!moves.empty()) {
    std::vector<double> worths;
    for (const Move& move : moves) {
      // A choice of 8 bits would narrow a layer that its neighbour has widened.
      const bool narrows =
          move.scheme.activation_bits < estimate.scheme_of(layers[move.layer].nodes[0]).activation_bits;
      worths.push_back(narrows ? -1 : estimate.worth(move.layer, move.scheme));
    }
    const Move best = moves[std::max_element(worths.begin(), worths.end()) - worths.begin()];
    estimate.choose(best.layer, best.scheme);
    order.push_back(choice_for(layers[best.layer].name, best.scheme));
    std::erase_if(moves, [&](const Move& move) {
      const bool is_wider = move.scheme.activation_bits >= best.scheme.activation_bits &&
                            move.scheme.weight_bits >= best.scheme.weight_bits && move.scheme.name != best.scheme.name;
      return move.layer == best.layer && !is_wider;
    });
  }
  return order;
}

}  // namespace npuc::calibrate
