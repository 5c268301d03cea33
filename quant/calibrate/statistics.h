#pragma once

#include <map>
#include <vector>

#include "quant/calibrate/products.h"
#include "quant/calibrate/runner.h"

namespace npuc::calibrate {

inline constexpr int kBins = 1024;

inline double squared(double x) { return x * x; }

// The largest value of each sample.
struct Peaks {
  float largest = 0;
  int64_t count = 0;
  double sum = 0;
  double squares = 0;

  void add(float peak);

  // How far a new sample's peak typically lies past the largest, when it does.
  double spread() const;
};

// The magnitudes on one side of zero. A range always holds zero exactly, so zeros are on neither.
struct Side {
  Peaks peaks;
  std::vector<int64_t> counts;  // kBins equal bins up to the largest; none if that is 0.
};

struct ValueStatistics {
  Side below;
  Side above;
  // How many magnitudes other than zero have each exponent of float32. This shows what lies below the first bin.
  std::map<int, int64_t> octaves;
  int64_t count = 0;
  bool fits_8_bits = true;  // Every value is on the 8-bit grid of the whole range, as pixels and masks are.
  bool is_whole = true;     // Every value is an integer, as counts and positions are.
};

// What calibration measured. Its size does not depend on the number of samples.
struct Statistics {
  int64_t samples = 0;
  std::vector<ValueStatistics> values;  // By id. A view's are those of the value behind it.
  std::vector<Peaks> softmax_depths;    // By node: how far below zero the maximum of a row lay.
};

// Two passes: the first finds the ranges that the second divides into bins. Also fills the products' moments.
// Fails on NaN or infinity, and names the sample and the node.
// A value that no sample reached gets those of its twin.
Statistics collect_statistics(const Graph& graph, const Samples& samples, const std::vector<ValueId>& twins,
                              Products& products);

// A value that only a clamp reads takes the clamp's encoding, so it needs no statistics, and may be infinite.
bool is_hidden_by_clamp(const Graph& graph, ValueId value);

// Whether HTP forces the encoding of the op's output, at 16 bits if not at 8.
bool has_fixed_output(const Node& node);

}  // namespace npuc::calibrate
