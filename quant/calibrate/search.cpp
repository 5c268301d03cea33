// An estimate only orders the steps. Every figure that decides is measured, in a bounded number of trials.
#include "quant/calibrate/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "quant/calibrate/cost.h"
#include "quant/calibrate/widening_order.h"

namespace npuc::calibrate {
namespace {

constexpr int kMostLeaps = 4;
constexpr int kMostBisections = 7;
constexpr size_t kMostRemovals = 6;
constexpr double kCostWorthATrial = 0.02;  // A share of the plan's total cost.
constexpr double kCloseEnoughDb = 1;

class Search {
 public:
  Search(const Plan& plan, const Score& score, const Choices& fixed, Trials& trials, std::vector<Step> order)
      : plan_(plan), fixed_(fixed), trials_(trials), steps_(std::move(order)), last_estimated_(steps_.size() - 1) {
    tried_.emplace(0, Widening{{}, score});
    add_steps_for_all_layers();
    double cost = 0;
    for (const Step& step : steps_) costs_.push_back(cost += step.cost);
  }

  // Tries ever wider plans until one reaches the goal or the steps run out. The further a trial falls short, the more
  // steps the next one adds.
  void climb(double goal_db) {
    double wanted = std::pow(10, -goal_db / 10);
    for (size_t at = 0, leaps = 0; at + 1 < steps_.size(); ++leaps) {
      for (++at; at < last_estimated_ && (leaps >= kMostLeaps || steps_[at].noise_left > wanted);) ++at;
      const double short_by = goal_db - db_after(at);
      if (short_by <= 0) return;
      wanted = steps_[at].noise_left * std::pow(10, -(short_by + 1 + static_cast<double>(leaps)) / 10);
    }
  }

  const Widening& best() const {
    return std::ranges::max_element(tried_, {}, [](const auto& each) { return each.second.score.deciding_db(); })
        ->second;
  }

  // Bisects for the cheapest plan that reaches `goal_db`. An earlier trial must have reached it.
  Widening cheapest_for(double goal_db) {
    const auto first =
        std::ranges::find_if(tried_, [&](const auto& each) { return each.second.score.deciding_db() >= goal_db; });
    if (first == tried_.begin()) return first->second;
    size_t enough = first->first;
    size_t too_few = std::prev(first)->first;
    for (int trial = 0; trial < kMostBisections && enough - too_few > 1; ++trial) {
      if (costs_[enough] - costs_[too_few] < kCostWorthATrial * costs_[enough]) break;
      size_t middle = too_few + 1;
      while (middle + 1 < enough && 2 * costs_[middle] < costs_[too_few] + costs_[enough]) ++middle;
      (db_after(middle) >= goal_db ? enough : too_few) = middle;
    }
    return without_needless_steps(enough, goal_db);
  }

 private:
  // Appends steps that widen all layers at once, to remove noise that the estimate missed.
  void add_steps_for_all_layers() {
    const Calibration& calibration = trials_.calibration();
    const Target& target = calibration.options().target;
    std::vector<Scheme> schemes = wider_schemes(plan_.scheme, target);
    std::erase_if(schemes, [&](const Scheme& scheme) { return scheme.activation_bits < 16 || scheme.weight_bits < 8; });
    if (target.has_fp16) schemes.push_back(kFp16);
    for (const Scheme& scheme : schemes) {
      const Widths widths = calibration.widths(plan_.with(choices_until(steps_.size() - 1, {})));
      Step step;
      for (LayerId layer = 0; layer < calibration.layers().size(); ++layer) {
        for (const NodeId id : calibration.layers()[layer].nodes) {
          const Node& node = calibration.graph().node(id);
          const Scheme& now = widths.nodes[index_of(id)];
          const bool adds_weight_bits = now.rung() == scheme.rung() && now.weight_bits < scheme.weight_bits &&
                                        calibration.products().index_for(id);
          if (fixed_.contains(layer) || !(now.rung() < scheme.rung() || adds_weight_bits)) continue;
          step.choices.emplace(layer, scheme);
          step.cost += cost_of(calibration.graph(), node, scheme) - cost_of(calibration.graph(), node, now);
        }
      }
      if (!step.choices.empty()) steps_.push_back(std::move(step));
    }
  }

  Choices choices_until(size_t last, const std::set<size_t>& skipped) const {
    Plan sum;
    for (size_t step = 0; step <= last; ++step) {
      if (skipped.contains(step)) continue;
      for (const auto& [layer, scheme] : steps_[step].choices) sum.layers.insert_or_assign(layer, scheme);
    }
    Choices stranded = layers_not_worth_a_partition(trials_.calibration(), plan_.with(sum.layers));
    std::erase_if(stranded, [&](const auto& choice) { return fixed_.contains(choice.first); });
    return sum.with(stranded).layers;
  }

  Widening measured(size_t last, const std::set<size_t>& skipped) {
    Choices choices = choices_until(last, skipped);
    Score score = *trials_.run(plan_.with(choices)).score;
    return {std::move(choices), std::move(score)};
  }

  double db_after(size_t last) {
    if (!tried_.contains(last)) tried_.emplace(last, measured(last, {}));
    return tried_.at(last).score.deciding_db();
  }

  // Tries dropping the costliest steps, since a late step that gains much can make earlier ones needless.
  Widening without_needless_steps(size_t last, double goal_db) {
    std::vector<size_t> dearest;
    for (size_t step = 1; step < last; ++step) {
      if (steps_[step].cost >= kCostWorthATrial * costs_[last]) dearest.push_back(step);
    }
    std::ranges::sort(dearest, {}, [&](size_t step) { return std::pair(-steps_[step].cost, step); });
    dearest.resize(std::min(dearest.size(), kMostRemovals));
    Widening best = tried_.at(last);
    std::set<size_t> skipped;
    for (const size_t step : dearest) {
      skipped.insert(step);
      Widening trial = measured(last, skipped);
      if (trial.score.deciding_db() >= goal_db) {
        best = std::move(trial);
      } else {
        skipped.erase(step);
      }
    }
    return best;
  }

  const Plan& plan_;
  const Choices& fixed_;
  Trials& trials_;
  std::vector<Step> steps_;
  size_t last_estimated_;
  std::vector<double> costs_;         // Of the plan after each step.
  std::map<size_t, Widening> tried_;  // By the last step taken.
};

}  // namespace

Widening widen_to(const Goal& goal, const Plan& plan, const Score& score, const Choices& fixed, Trials& trials) {
  Calibration& calibration = trials.calibration();
  Judge& judge = *trials.judge();
  if (score.deciding_db() >= goal.sqnr_db || judge.parts().size() == 0 || calibration.layers().empty())
    return {{}, score};
  judge.focus_on(score);
  const double budget = std::pow(10, -goal.sqnr_db / 10);
  const Sensitivity sensitivity = measure_sensitivity(calibration, plan.scheme, judge, budget, trials.on_run());
  Search search(plan, score, fixed, trials, widening_order(calibration, plan, fixed, sensitivity, budget));
  search.climb(goal.sqnr_db);
  const double best_db = search.best().score.deciding_db();
  if (best_db >= goal.sqnr_db) return search.cheapest_for(goal.sqnr_db);
  return goal.is_required ? search.best() : search.cheapest_for(best_db - kCloseEnoughDb);
}

}  // namespace npuc::calibrate
