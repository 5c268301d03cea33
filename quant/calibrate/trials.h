#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "quant/calibrate/calibration.h"
#include "quant/calibrate/judge.h"
#include "quant/calibrate/stages.h"

namespace npuc::calibrate {

// Tries plans out, on the model as it would be written and as the NPU would hold it.
class Trials {
 public:
  // `on_run` is called after each run over samples.
  Trials(Calibration& calibration, const Samples& samples, const Stages& stages, std::function<void()> on_run);

  struct Outcome {
    std::set<std::string> on_the_cpu;  // Names of layers.
    std::optional<Score> score;        // If there are samples.
  };

  Outcome run(const Plan& plan);

  Calibration& calibration() { return calibration_; }
  std::optional<Judge>& judge() { return judge_; }
  const std::function<void()>& on_run() const { return on_run_; }

 private:
  Calibration& calibration_;
  const Samples& samples_;
  const Stages& stages_;
  std::function<void()> on_run_;
  std::optional<Judge> judge_;
};

// The entries of an encoded graph, ready for Stages::finish().
std::vector<Graph> entries_to_finish(const Graph& encoded, size_t count, const CalibrationOptions& options);

void add_layers_on_the_cpu(const LoweredGraph& lowered, std::set<std::string>& names);

}  // namespace npuc::calibrate
