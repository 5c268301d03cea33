#pragma once

#include <cstdint>
#include <span>

namespace npuc::validation {

// SQNR is clamped to plus or minus this many dB, so that it is always finite.
inline constexpr double kMostDb = 200;

// How values differ from their reference. Sums of several samples add up, so none need be kept.
struct Difference {
  int64_t count = 0;
  double signal = 0;  // Sums of squares: of the reference, of the values, and of their difference.
  double power = 0;
  double noise = 0;
  double product = 0;
  double max_error = 0;

  int64_t unequal = 0;
  int64_t lost = 0;    // Wrong by more than half of their own size.
  int64_t broken = 0;  // NaN or infinite where the reference is something else.

  // Elements whose reference is not finite, as in an attention mask. They have no distance, so the sums leave them out.
  int64_t unbounded = 0;

  static Difference between(std::span<const float> reference, std::span<const float> values);
  Difference& operator+=(const Difference& other);

  // kMostDb without noise, even if the reference is all zeros. -kMostDb for noise on zeros, or if any value is broken.
  double sqnr_db() const;

  // 1 if both sides are all zeros; 0 if one is, or if any value is broken.
  double cosine() const;

  double share(int64_t part) const { return count == 0 ? 0 : static_cast<double>(part) / static_cast<double>(count); }
};

double ratio_db(double signal, double noise);

}  // namespace npuc::validation
