#pragma once

#include <algorithm>
#include <limits>

#include "core/ir/attributes.h"

namespace npuc::ops {

// min(max(x, min), max), as in ONNX's Clip: if the bounds cross, everything becomes `max`. NaN stays NaN.
struct Bounds {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float min = -kInfinity;
  float max = kInfinity;

  static Bounds relu() { return {.min = 0}; }

  bool is_unbounded() const { return *this == Bounds{}; }
  float apply(float x) const { return std::min(std::max(x, min), max); }

  // The bounds that equal applying these and then `next`.
  Bounds then(const Bounds& next) const { return {next.apply(apply(-kInfinity)), next.apply(apply(kInfinity))}; }

  void check() const { require(min >= -kInfinity && max <= kInfinity, "a bound is NaN"); }

  void fields(Fields& field) {
    field("min", min);
    field("max", max);
  }

  bool operator==(const Bounds&) const = default;
};

}  // namespace npuc::ops
