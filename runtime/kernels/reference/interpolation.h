#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace npuc::kernels::reference {

// One of the samples along an axis that an interpolated value is made of.
struct Sample {
  int64_t index;
  float weight;
};
using Samples = std::vector<Sample>;

// The weights at a distance from the point.
inline double linear_weight(double distance) { return std::abs(distance) < 1 ? 1 - std::abs(distance) : 0; }

inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

}  // namespace npuc::kernels::reference
