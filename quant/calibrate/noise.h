#pragma once

#include <vector>

#include "quant/calibrate/runner.h"
#include "validate/metrics.h"

namespace npuc::calibrate {

// The error of each float output, over samples.
class OutputNoise {
 public:
  void add(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual);
  void add(const OutputNoise& other);

  // Noise over signal, summed over the outputs. Independent errors add up in this.
  double total_ratio() const;
  double worst_sqnr_db() const;

 private:
  std::vector<validation::Difference> outputs_;
};

// One pass over the samples. Each graph streams its own state.
OutputNoise measure_noise(Runner& reference, const Graph& graph, const Samples& samples);

// The first samples with the reference's outputs: as many as a small, fixed budget of time and memory allows.
class Probe {
 public:
  Probe(const Graph& graph, Runner& reference, const Samples& samples);

  OutputNoise measure(const Graph& graph) const;

 private:
  Samples settings_;
  std::vector<Sample> samples_;
  std::vector<std::vector<Tensor>> expected_;
};

// Multiply-adds, or for other ops the elements written.
int64_t work_of(const Graph& graph, const Node& node);

}  // namespace npuc::calibrate
