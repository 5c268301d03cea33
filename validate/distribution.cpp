#include "validate/distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace npuc::validation {

Extent Extent::of(std::span<const float> values) {
  float low = std::numeric_limits<float>::infinity();
  float high = -low;
  for (const float value : values) {
    if (!std::isfinite(value)) [[unlikely]]
      continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return {low, high};
}

Extent& Extent::operator+=(const Extent& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  return *this;
}

double Extent::magnitude() const { return is_empty() ? 0 : std::max(std::abs(low), std::abs(high)); }

Distribution Distribution::of(std::span<const float> values) {
  constexpr size_t kMostCounted = 1 << 15;
  Distribution result;
  result.extent_ = Extent::of(values);
  if (result.extent_.magnitude() > 0) result.exponent_ = std::ilogb(result.extent_.magnitude()) + 1;

  size_t stride = values.size() / kMostCounted + 1;
  while (std::gcd(stride, values.size()) > 1) ++stride;  // A coprime stride samples every channel.
  const double bins_per_unit = 1 / result.bin_width();
  for (size_t i = 0; i < values.size(); i += stride) {
    const float value = values[i];
    if (!std::isfinite(value)) {
      result.has_negative_infinity_ = result.has_negative_infinity_ || value < 0;
      continue;
    }
    ++result.bins_[static_cast<int>(std::floor(value * bins_per_unit)) + kBins / 2];
    result.by_exponent_[std::bit_cast<uint32_t>(value) >> 23U & 0xffU] += static_cast<int64_t>(value != 0);
  }
  return result;
}

void Distribution::widen_to(int exponent) {
  const int shift = std::min(exponent - exponent_, 16);
  std::array<int64_t, kBins> merged{};
  for (int bin = 0; bin < kBins; ++bin) merged[((bin - kBins / 2) >> shift) + kBins / 2] += bins_[bin];
  bins_ = merged;
  exponent_ = exponent;
}

Distribution& Distribution::operator+=(const Distribution& other) {
  Distribution added = other;
  widen_to(std::max(exponent_, other.exponent_));
  added.widen_to(exponent_);
  extent_ += other.extent_;
  has_negative_infinity_ = has_negative_infinity_ || other.has_negative_infinity_;
  for (size_t i = 0; i < bins_.size(); ++i) bins_[i] += added.bins_[i];
  for (size_t i = 0; i < by_exponent_.size(); ++i) by_exponent_[i] += other.by_exponent_[i];
  return *this;
}

double Distribution::bin_width() const { return std::ldexp(2.0 / kBins, exponent_); }

double Distribution::magnitude_of_share(double share) const {
  const int64_t total = std::accumulate(by_exponent_.begin(), by_exponent_.end(), int64_t{0});
  int64_t seen = 0;
  for (int field = 0; field < std::ssize(by_exponent_) && total > 0; ++field) {
    seen += by_exponent_[field];
    if (static_cast<double>(seen) >= share * static_cast<double>(total)) return std::ldexp(1.0, field - 126);
  }
  return 0;
}

}  // namespace npuc::validation
