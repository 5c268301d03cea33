#include "quant/calibrate/trials.h"

#include <utility>

#include "quant/calibrate/encode.h"
#include "quant/calibrate/entries.h"

namespace npuc::calibrate {

Trials::Trials(Calibration& calibration, const Samples& samples, const Stages& stages, std::function<void()> on_run)
    : calibration_(calibration), samples_(samples), stages_(stages), on_run_(std::move(on_run)) {
  if (samples.count() > 0) judge_.emplace(calibration.graph(), samples);
}

Trials::Outcome Trials::run(const Plan& plan) {
  Graph encoded = encode(calibration_, plan);
  if (judge_) encoded = judge_->parts().with_judged_outputs(std::move(encoded));
  Outcome outcome;
  std::vector<LoweredGraph> entries;
  for (Graph& entry : entries_to_finish(encoded, samples_.by_entry.size(), calibration_.options())) {
    Report ignored;
    entries.push_back(stages_.lower_trial(stages_.finish_trial(std::move(entry), ignored), ignored));
    add_layers_on_the_cpu(entries.back(), outcome.on_the_cpu);
  }
  if (!judge_) return outcome;
  Runner runner(std::move(entries), samples_);
  outcome.score = judge_->score(runner);
  on_run_();
  return outcome;
}

std::vector<Graph> entries_to_finish(const Graph& encoded, size_t count, const CalibrationOptions& options) {
  std::vector<Graph> entries;
  for (size_t entry = 0; entry < count; ++entry) {
    entries.push_back(entry_of(encoded, entry, count));
    if (!options.has_given_encodings) keep_divisors_positive(entries.back());
  }
  return entries;
}

void add_layers_on_the_cpu(const LoweredGraph& lowered, std::set<std::string>& names) {
  for (const Partition& partition : lowered.partitions) {
    if (partition.device != Device::kCpu) continue;
    for (const PlacedNode& node : partition.nodes) names.insert(layer_name(lowered.graph.node(node.id)));
  }
}

}  // namespace npuc::calibrate
