#include "quant/calibrate/judge.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/ir/ops/weighted.h"
#include "validate/metrics.h"
#include "validate/parallel.h"

namespace npuc::calibrate {
namespace {

// Work is in multiply-adds.
constexpr int64_t kScoringWork = 128'000'000'000;
constexpr int64_t kProbingWork = 4'000'000'000;
constexpr int64_t kMostBytes = 64 << 20;
constexpr int64_t kMostSamples = 64;
constexpr int64_t kMostFrames = 1024;
constexpr int64_t kMostSamplesProbed = 8;
constexpr int64_t kMostFramesProbed = 48;
constexpr size_t kFramesInAStretch = 16;

int64_t work_of(const Graph& graph) {
  constexpr int64_t kPerNode = 20'000;
  constexpr int64_t kPerElement = 30;
  int64_t work = 1;
  for (const NodeId id : graph.sorted_nodes()) {
    const Signature signature = graph.signature(graph.node(id));
    work += kPerNode + kPerElement * signature.outputs[0].elements() + ops::multiply_adds(graph.node(id).op, signature);
  }
  return work;
}

int64_t bytes_of_ports(const Graph& graph) {
  int64_t bytes = 1;
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) bytes += graph.type(port.value).bytes();
  }
  return bytes;
}

// Keeps the last samples of evenly spread Samples::Rhythm periods, since the held-out samples are there.
bool is_kept(int64_t index, const Samples& samples, int64_t most) {
  if (samples.count() <= most) return true;
  const auto [period, run] = samples.rhythm();
  const int64_t periods = samples.count() / period;
  const int64_t length = std::min({period, most, std::max(2 * run, most / periods)});
  const int64_t chosen = std::min(periods, most / length);
  const int64_t at = index / period;
  return at < periods && at * chosen / periods != (at + 1) * chosen / periods && index % period >= period - length;
}

Noise to_noise(const std::vector<double>& sums) { return {sums.data(), sums.size()}; }

// A part that is all zeros has no figure.
Noise ratio(Noise noise, const Noise& signal) {
  for (size_t part = 0; part < noise.size(); ++part) noise[part] = signal[part] > 0 ? noise[part] / signal[part] : 0;
  return noise;
}

}  // namespace

Judge::Judge(const Graph& joined, const Samples& samples)
    : samples_(samples),
      parts_(joined, samples),
      work_(1 + work_of(joined) / std::ssize(samples.by_entry)),
      signal_(parts_.size()) {
  const bool is_stream = !samples.state.empty();
  const int64_t affordable =
      std::min(kScoringWork / work_, kMostBytes * std::ssize(samples.by_entry) / bytes_of_ports(joined));
  const int64_t most = std::clamp<int64_t>(affordable, 4, is_stream ? kMostFrames : kMostSamples);
  Runner reference(parts_.with_judged_outputs(joined), samples, Runner::Use::kOutputs);
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    if (!is_kept(sample.index, samples, most)) {
      if (is_stream) reference.run(sample);
      return {};
    }
    Kept kept{sample, {}, {}};
    kept.sample.inputs = reference.inputs_of(sample);
    kept.expected = reference.run(sample);
    kept.signal = to_noise(parts_.energies(sample.graph, kept.expected));
    return [this, kept = std::move(kept)] {
      kept_.push_back(kept);
      signal_ += kept.signal;
    };
  });
}

Noise Judge::noise_on(const Kept& kept, Runner& runner, bool starts_stretch) const {
  Sample sample = kept.sample;
  if (starts_stretch) sample.fed_back.clear();
  const std::vector<Tensor> actual = runner.run(sample);
  return to_noise(parts_.energies(sample.graph, kept.expected, &actual));
}

Figure Judge::figure_of(const std::vector<Noise>& noises, Over over) const {
  Figure figure{validation::kMostDb, "", 0};
  Noise noise(parts_.size());
  Noise signal(parts_.size());
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (over == Over::kHeldOut && !samples_.is_held_out(kept_[i].sample)) continue;
    noise += noises[i];
    signal += kept_[i].signal;
    ++figure.samples;
  }
  for (size_t part = 0; part < parts_.size(); ++part) {
    const double db = signal[part] > 0 ? validation::ratio_db(signal[part], noise[part]) : validation::kMostDb;
    if (db >= figure.sqnr_db || parts_.is_precaution(part) != (over == Over::kPrecautions)) continue;
    figure.sqnr_db = db;
    figure.output = parts_.output_of(part);
  }
  return figure;
}

Score Judge::score(Runner& runner) const {
  std::vector<Noise> noises(kept_.size());
  const auto run = [&](size_t i) {
    noises[i] = noise_on(kept_[i], runner, i == 0 || kept_[i - 1].sample.index + 1 != kept_[i].sample.index);
  };
  if (samples_.state.empty()) validation::for_each_index(kept_.size(), std::min(samples_.threads, kMostInFlight), run);
  for (size_t i = 0; i < kept_.size() && !samples_.state.empty(); ++i) run(i);

  Score score{figure_of(noises, Over::kAll), std::nullopt, {}, figure_of(noises, Over::kPrecautions).sqnr_db};
  if (const Figure held_out = figure_of(noises, Over::kHeldOut); held_out.samples > 0) score.held_out = held_out;
  for (const Noise& noise : noises) score.by_sample.push_back(ratio(noise, signal_));
  return score;
}

void Judge::focus_on(const Score& score) {
  const bool is_stream = !samples_.state.empty();
  const size_t most = std::clamp<int64_t>(kProbingWork / work_, 2, is_stream ? kMostFramesProbed : kMostSamplesProbed);
  const size_t length = is_stream ? std::min(most, kFramesInAStretch) : 1;
  std::vector<std::pair<double, size_t>> stretches;
  Noise overall(parts_.size());
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (i % length == 0) stretches.emplace_back(0, i);
    stretches.back().first += score.by_sample[i].sum();
    overall += score.by_sample[i];
  }
  std::ranges::sort(stretches, std::greater());
  stretches.resize(std::min(stretches.size(), most / length));

  probed_.clear();
  Noise probed(parts_.size());
  for (const auto& [noise, first] : stretches) {
    for (size_t i = first; i < std::min(first + length, kept_.size()); ++i) {
      probed_.push_back(i);
      probed += score.by_sample[i];
    }
  }
  // Scales the probed samples' noise up to all samples, by the share that they had in this score. That share counts as
  // at least a tenth of their share by number.
  const double most_scale = 10.0 * static_cast<double>(kept_.size()) / static_cast<double>(probed_.size());
  probe_scale_ = ratio(overall, probed);
  for (double& scale : probe_scale_) scale = std::clamp(scale, 1.0, most_scale);
}

Noise Judge::probe(const Graph& rounded) const {
  constexpr double kRuined = 10;  // Past this, more noise means nothing, and would hide the other parts.
  Samples settings = samples_;
  settings.threads = 1;
  Runner runner(rounded, settings, Runner::Use::kOutputs);
  Noise noise(parts_.size());
  for (size_t i = 0; i < probed_.size(); ++i) {
    const Kept& kept = kept_[probed_[i]];
    noise += noise_on(kept, runner, i == 0 || kept_[probed_[i - 1]].sample.index + 1 != kept.sample.index);
  }
  noise = ratio(noise * probe_scale_, signal_);
  for (double& part : noise) part = std::min(part, kRuined);
  return noise;
}

}  // namespace npuc::calibrate
