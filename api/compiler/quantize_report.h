#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "npuc/quantize.h"

namespace npuc {

struct QuantizeSummary {
  std::string target;
  std::string scheme;
  int64_t samples = 0;
  std::map<std::string, int64_t> multiply_adds;  // By the scheme that they run in.
  std::optional<double> target_sqnr;
  std::optional<double> sqnr_db;
  std::vector<LayerScheme> widened;
  int64_t scored_samples = 0;
  bool is_held_out = false;  // Whether those were kept out of calibration.
  double deciding_db = 0;    // The lower of sqnr_db and the figure on all samples.

  bool meets_target() const { return !target_sqnr || deciding_db >= *target_sqnr; }
};

std::string quantize_report_text(const QuantizeSummary& summary, const std::vector<Decision>& decisions, bool verbose);
std::string quantize_report_json(const QuantizeSummary& summary, const std::vector<Decision>& decisions);

}  // namespace npuc
