#include "validate/blame.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/ir/ops/weighted.h"
#include "validate/causes.h"
#include "validate/parallel.h"

namespace npuc::validation {
namespace {

constexpr size_t kLeastSuspects = 18;
constexpr size_t kMostSamples = 16;
constexpr size_t kMostBlamed = 5;
constexpr double kNegligibleLoss = 1e-9;  // 90 dB, which float arithmetic in another order may cost.

// How many trials fit the time budget. A trial runs the float model from some layer on, which is half a run on average.
size_t affordable_trials(const Models& models) {
  constexpr double kBudget = 1e11;  // In multiply-adds, or what takes as long.
  constexpr double kPerElement = 50;
  constexpr double kPerNode = 1e5;
  const Graph& graph = models.reference.graph();
  double cost = kPerNode;
  for (const NodeId id : models.reference.nodes()) {
    const Node& node = graph.node(id);
    cost += kPerNode + static_cast<double>(ops::multiply_adds(node.op, graph.signature(node))) +
            kPerElement * static_cast<double>(graph.type(node.output()).elements());
  }
  return static_cast<size_t>(2 * kBudget / cost);
}

// The layers to try: every inexact one if `most` allows. Otherwise attention masks, and the layers with the most noise
// or the most values lost.
std::vector<size_t> suspects(const Models& models, const Layers& layers, const Findings& findings, size_t most) {
  std::vector<size_t> by_noise;
  std::set<size_t> chosen;
  for (size_t index = 0; index < findings.layers.size(); ++index) {
    const LayerFigures& figures = findings.layers[index];
    if (figures.sums.own.unequal == 0) continue;
    by_noise.push_back(index);
    if (chosen.size() < most / 3 && is_masked(models, layers.all()[index], figures)) chosen.insert(index);
  }
  std::vector<size_t> by_loss = by_noise;
  const auto own = [&](size_t index) -> const Difference& { return findings.layers[index].sums.own; };
  std::ranges::stable_sort(by_noise, {}, [&](size_t index) { return own(index).sqnr_db(); });
  std::ranges::stable_sort(by_loss, {}, [&](size_t index) { return -own(index).share(own(index).lost); });
  for (size_t rank = 0; rank < by_noise.size() && chosen.size() < most; ++rank) {
    chosen.insert(by_noise[rank]);
    if (rank % 2 == 1) chosen.insert(by_loss[rank / 2]);
  }
  return {chosen.begin(), chosen.end()};
}

// What the outputs lose when the float model is given other values for one tensor.
struct Trial {
  size_t layer = 0;
  // Tries only the rounding of the result: the float model's own values, stored as the layer stores them.
  bool only_rounds = false;
  std::vector<Difference> outputs;
  double loss = 0;
  double worst_sample = -1;  // The loss on the sample that suffers most, and which one that is.
  size_t sample = 0;
};

class Trials {
 public:
  Trials(const Models& models, const Layers& layers, const OutputScores& scores, int threads)
      : models_(models), layers_(layers), scores_(scores), threads_(threads) {}

  void run(std::vector<Trial>& trials, const std::vector<std::vector<Tensor>>& samples) const {
    for (size_t index = 0; index < samples.size() && !trials.empty(); ++index) {
      const FloatRun sample(models_, samples[index]);
      for_each_index(trials.size(), threads_, [&](size_t which) {
        Trial& trial = trials[which];
        const std::vector<Difference> differences = outcome(trial, sample);
        trial.outputs.resize(differences.size());
        for (size_t i = 0; i < differences.size(); ++i) trial.outputs[i] += differences[i];
        trial.loss = scores_.loss(trial.outputs);
        if (const double loss = scores_.loss(differences); loss > trial.worst_sample) {
          trial.worst_sample = loss;
          trial.sample = index;
        }
      });
    }
  }

 private:
  std::vector<Difference> outcome(const Trial& trial, const FloatRun& sample) const {
    const Layer& layer = layers_.all()[trial.layer];
    const Tensor values = trial.only_rounds ? models_.replay.storage(layer.value).hold(layers_.expected(layer, sample))
                                            : layers_.replay(layer, sample);
    const FloatModel& model = models_.reference;
    const std::vector<Tensor> expected = model.outputs(sample.activations);
    try {
      return scores_.compare(expected,
                             model.outputs_with(sample.activations, *layer.match.tensor, values, layer.match.layout));
    } catch (const Error&) {  // Such as an index that is now out of range.
      std::vector<Difference> ruined = scores_.compare(expected, expected);
      for (Difference& difference : ruined) difference.broken = difference.unequal = difference.count;
      return ruined;
    }
  }

  const Models& models_;
  const Layers& layers_;
  const OutputScores& scores_;
  int threads_;
};

// Picks the layers to blame from trials that are sorted worst first. A layer is blamed if it causes a fair share of the
// total loss, or if its loss is large and is much of what the worse layers leave.
std::vector<Trial> worst_few(const Layers& layers, const std::vector<Trial>& trials, double total) {
  constexpr double kFairShare = 0.08;
  constexpr double kShareOfRest = 0.3;
  constexpr double kMuch = 1e-3;
  std::vector<Trial> few;
  std::set<ValueId> tensors;
  double rest = total;
  for (const Trial& trial : trials) {
    const bool counts =
        few.empty() || trial.loss >= kFairShare * total || (trial.loss >= kShareOfRest * rest && trial.loss >= kMuch);
    if (!counts || trial.loss < kNegligibleLoss || few.size() == kMostBlamed) break;
    if (tensors.insert(layers.all()[trial.layer].match.tensor->value()).second) few.push_back(trial);
    rest -= trial.loss;
  }
  return few;
}

}  // namespace

size_t samples_to_try(const Models& models) {
  return std::clamp<size_t>(affordable_trials(models) / (2 * kLeastSuspects), 1, kMostSamples);
}

void blame(const Models& models, const Layers& layers, const OutputScores& scores, const Request& request,
           const std::vector<std::vector<Tensor>>& samples, int threads, Findings& findings) {
  const Trials bench(models, layers, scores, threads);
  std::vector<Trial> trials;
  const size_t most = std::max(kLeastSuspects, affordable_trials(models) / samples.size());
  for (const size_t layer : suspects(models, layers, findings, most)) trials.push_back({layer});
  bench.run(trials, samples);
  findings.tried_samples = std::ssize(samples);

  double total = 0;
  for (const Trial& trial : trials) {
    findings.layers[trial.layer].alone_db = scores.worst_db(trial.outputs);
    total += trial.loss;
  }
  // The sort is stable, so that of layers with equal loss the earliest comes first.
  std::ranges::stable_sort(trials, std::greater(), &Trial::loss);
  const std::vector<Trial> guilty = worst_few(layers, trials, total);

  std::vector<Trial> roundings;
  for (const Trial& trial : guilty) roundings.push_back({.layer = trial.layer, .only_rounds = true});
  bench.run(roundings, samples);

  double explained = 0;
  for (size_t i = 0; i < guilty.size(); ++i) {
    const size_t layer = guilty[i].layer;
    const FloatRun sample(models, samples[guilty[i].sample]);
    const Diagnosis diagnosis = diagnose({models, layers, request, layers.all()[layer], findings.layers[layer], sample},
                                         2 * roundings[i].loss >= guilty[i].loss);
    findings.blame.push_back({layer, diagnosis.cause, diagnosis.evidence, diagnosis.advice});
    for (const Remedy& remedy : diagnosis.remedies) {
      if (std::ranges::find(findings.remedies, remedy.glob, &Remedy::glob) == findings.remedies.end()) {
        findings.remedies.push_back(remedy);
      }
    }
    explained += guilty[i].loss;
  }
  findings.is_spread = !guilty.empty() && 2 * explained < total && 4 * guilty[0].loss < total;
}

}  // namespace npuc::validation
