#pragma once

#include <map>
#include <vector>

#include "quant/calibrate/products.h"

namespace npuc::calibrate {

struct WeightFormat {
  int bits = 8;
  int64_t block_size = 0;  // LPBQ, along the input channels.

  auto operator<=>(const WeightFormat&) const = default;
};

// Symmetric, with a scale for each output channel of at least least_scale[channel]; that also stands in for a filter
// of zeros.
Encoding choose_weight_encoding(const Product& product, const WeightFormat& format,
                                const std::vector<float>& least_scale);

struct RoundedWeight {
  Tensor weight;

  // For each output channel, what the rounding takes from a node's sum on average. None without bias correction.
  std::map<NodeId, std::vector<double>> mean_errors;
};

// Rounds with GPTQ where the product has covariances, and otherwise to the nearest.
RoundedWeight round_weight(const Product& product, const Encoding& encoding, bool corrects_bias);

// For each output channel, the largest magnitude among its weights.
std::vector<float> channel_peaks(const Product& product);

}  // namespace npuc::calibrate
