#pragma once

#include <map>
#include <tuple>

#include "delegate/target/target.h"
#include "quant/calibrate/plan.h"
#include "quant/calibrate/ranges.h"
#include "quant/calibrate/weights.h"

namespace npuc::calibrate {

struct CalibrationOptions {
  Target target;
  RangeOptions ranges;
  bool error_feedback = true;
  bool bias_correction = true;
  int64_t block_size = 32;
  bool has_given_encodings = false;
};

// A float graph and what the samples showed of it. It gives ranges and rounded weights at any width, each worked out
// once, so that many plans can be tried.
class Calibration {
 public:
  // The graph is canonical and compacted. Without samples, only weights and forced encodings can be had.
  Calibration(Graph joined, const Samples& samples, const CalibrationOptions& options);

  const Graph& graph() const { return graph_; }
  const Groups& groups() const { return groups_; }
  const Layers& layers() const { return layers_; }
  const Products& products() const { return products_; }
  const ValueStatistics& statistics_of(ValueId value) const {
    return statistics_.values[index_of(behind_views(graph_, value))];
  }
  ValueId twin_of(ValueId value) const { return twins_[index_of(value)]; }
  Widths widths(const Plan& plan) const { return {graph_, groups_, layers_, plan}; }
  const CalibrationOptions& options() const { return options_; }
  int64_t sample_count() const { return statistics_.samples; }
  int threads() const { return threads_; }

  Encoding encoding(size_t group, int bits);

  // The encoding from the samples, even where HTP fixes the op's output range. That rule does not bind a Convert after
  // the op.
  Encoding calibrated_encoding(size_t group, int bits);

  // Calls for different products may run at once.
  const RoundedWeight& weight(size_t product, const WeightFormat& format, const std::vector<float>& least_scale);

  // The user's names for the tensors whose range was asked for, and which no sample showed to be other than zero.
  std::vector<std::string> unseen_tensors() const;

 private:
  struct KnownWeight {
    std::vector<float> least_scale;
    RoundedWeight rounded;
  };

  Graph graph_;
  CalibrationOptions options_;
  int threads_;
  Layers layers_;
  std::vector<ValueId> twins_;
  Products products_;
  Statistics statistics_;
  Groups groups_;
  std::map<std::pair<size_t, int>, Range> ranges_;
  std::vector<std::map<WeightFormat, KnownWeight>> weights_;
};

}  // namespace npuc::calibrate
