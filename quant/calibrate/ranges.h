#pragma once

#include "quant/calibrate/groups.h"

namespace npuc::calibrate {

struct RangeOptions {
  enum class Method : uint8_t { kLeastError, kMinMax, kPercentile };

  Method method = Method::kLeastError;
  double percentile = 99.99;
};

// How far an encoding reaches on each side of zero.
struct Range {
  float below = 0;
  float above = 0;

  bool is_empty() const { return below == 0 && above == 0; }
  Range covering(const Range& other) const;
};

Range range_of(const Tensor& constant);

// Empty if the group was zero in every sample.
Range choose_range(const Graph& graph, const Statistics& statistics, const Group& group, int bits,
                   const RangeOptions& options);

// Unsigned, per tensor. An empty range is taken as -1 to 1.
Encoding encoding_for(Range range, int bits, bool symmetric = false);

}  // namespace npuc::calibrate
