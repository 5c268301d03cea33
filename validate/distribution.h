#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

namespace npuc::validation {

// The least and the greatest of some finite values. It is empty until it has one.
struct Extent {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  static Extent of(std::span<const float> values);
  Extent& operator+=(const Extent& other);

  bool is_empty() const { return !(low <= high); }
  double width() const { return is_empty() ? 0 : high - low; }
  double magnitude() const;
};

// Where a tensor's values lie, in a fixed amount of memory. The histograms count an even spread of a large tensor's
// elements; the extent has them all.
class Distribution {
 public:
  static constexpr int kBins = 256;

  static Distribution of(std::span<const float> values);
  Distribution& operator+=(const Distribution& other);

  const Extent& extent() const { return extent_; }
  bool has_negative_infinity() const { return has_negative_infinity_; }

  // Bin i starts at (i - kBins / 2) * bin_width().
  const std::array<int64_t, kBins>& bins() const { return bins_; }
  double bin_width() const;

  // A power of two above the magnitudes of this share of the nonzero values.
  double magnitude_of_share(double share) const;

 private:
  void widen_to(int exponent);

  Extent extent_;
  bool has_negative_infinity_ = false;
  int exponent_ = -160;  // The bins span -2^exponent to 2^exponent, so widening only ever merges them.
  std::array<int64_t, kBins> bins_{};
  std::array<int64_t, 255> by_exponent_{};  // By a float's own exponent field.
};

}  // namespace npuc::validation
