#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "validate/metrics.h"
#include "validate/values.h"

// What a validation found, as plain data for the reports. Every name is the float model's.
namespace npuc::validation {

struct OutputFigures {
  std::string name;
  Difference difference;
  std::optional<double> agreement;  // Only an integer output has it.
  std::optional<double> top1_agreement;
  std::optional<double> float_accuracy;
  std::optional<double> accuracy;
  std::optional<double> min_sqnr_db;
  std::optional<size_t> layer;  // The layer that writes this output.

  bool misses() const { return min_sqnr_db && difference.sqnr_db() < *min_sqnr_db; }
};

// Sums over samples.
struct LayerSums {
  Difference accumulated;  // The layer's error in a full run of the quantized model.
  Difference own;          // Its error when it is given the float model's input.
  Distribution float_values;
  Extent quantized_values;
  int64_t saturated = 0;  // Float values that its storage cannot reach.

  LayerSums& operator+=(const LayerSums& other);
};

struct LayerFigures {
  std::string tensor;
  Shape shape;
  std::string op;
  Sources sources;
  std::string type;  // As it is stored: "uint8", "float16".
  Storage storage;
  LayerSums sums;

  // The SQNR of the float model's worst output when only this layer is quantized. It is measured for suspects only.
  std::optional<double> alone_db;

  double saturated() const { return sums.own.share(sums.saturated); }

  // The share of the integer range between the least and the greatest value that was stored.
  std::optional<double> range_used() const;
};

enum class Cause : uint8_t {
  kRangeTooNarrow,
  kRangeTooWide,
  kOutlier,
  kCoarseWeights,
  kRepair,
  kFp16Overflow,
  kRounding,
  kOtherWeights,
};

std::string_view to_string(Cause cause);

struct Culprit {
  size_t layer = 0;
  Cause cause = Cause::kRounding;
  std::string evidence;
  std::string advice;
};

// An argument of `quantize --layer`.
struct Remedy {
  std::string glob;
  std::string scheme;
};

struct Findings {
  int64_t samples = 0;
  int64_t tried_samples = 0;  // How many samples blame() tried layers on. They are the worst ones.
  bool is_streamed = false;
  std::vector<OutputFigures> outputs;
  std::vector<std::string> lacking;  // Outputs that have a threshold, and are not in the quantized model.
  bool sees_layers = true;           // False for a device file, which shows only its outputs.
  std::vector<LayerFigures> layers;

  std::vector<Culprit> blame;  // Worst first.
  bool is_spread = false;      // No layer stands out.
  std::vector<Remedy> remedies;

  std::vector<std::string> only_quantized;  // Tensors that were not matched.
  std::vector<std::string> only_float;
  std::map<std::string, double> metrics;  // The caller's own.
  std::vector<std::string> warnings;

  // One sentence.
  std::string verdict() const;

  // A sentence for each threshold that was missed.
  std::vector<std::string> misses() const;
  bool has_thresholds() const;

  // The remedies, as the quantizer's option. Empty if there are none.
  std::string remedy_option(bool wraps) const;
};

// "12.3 dB", "exact" or "broken"
std::string format_db(double db);

// "0%", "<0.01%", "0.35%", "42%"
std::string format_share(double share);

}  // namespace npuc::validation
