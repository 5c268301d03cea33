#include "validate/metrics.h"

#include <algorithm>
#include <cmath>

namespace npuc::validation {

Difference Difference::between(std::span<const float> reference, std::span<const float> values) {
  Difference sums{.count = std::ssize(reference)};
  for (size_t i = 0; i < reference.size(); ++i) {
    const double wanted = reference[i];
    const double got = values[i];
    const double error = std::abs(got - wanted);
    if (!std::isfinite(error)) [[unlikely]] {
      const bool same = wanted == got || (std::isnan(wanted) && std::isnan(got));
      sums.unequal += same ? 0 : 1;
      sums.broken += same || std::isfinite(got) ? 0 : 1;
      sums.unbounded += std::isfinite(wanted) ? 0 : 1;
      sums.signal += std::isfinite(wanted) ? wanted * wanted : 0;
      continue;
    }
    sums.signal += wanted * wanted;
    sums.power += got * got;
    sums.noise += error * error;
    sums.product += wanted * got;
    sums.max_error = std::max(sums.max_error, error);
    sums.unequal += static_cast<int64_t>(error > 0);
    sums.lost += static_cast<int64_t>(2 * error > std::abs(wanted));
  }
  return sums;
}

Difference& Difference::operator+=(const Difference& other) {
  count += other.count;
  signal += other.signal;
  power += other.power;
  noise += other.noise;
  product += other.product;
  max_error = std::max(max_error, other.max_error);
  unequal += other.unequal;
  lost += other.lost;
  broken += other.broken;
  unbounded += other.unbounded;
  return *this;
}

double Difference::sqnr_db() const { return broken > 0 ? -kMostDb : ratio_db(signal, noise); }

double Difference::cosine() const {
  if (broken > 0) return 0;
  if (signal == 0 || power == 0) return signal == power ? 1 : 0;
  return std::clamp(product / (std::sqrt(signal) * std::sqrt(power)), -1.0, 1.0);
}

double ratio_db(double signal, double noise) {
  if (noise == 0) return kMostDb;
  return signal == 0 ? -kMostDb : std::clamp(10 * std::log10(signal / noise), -kMostDb, kMostDb);
}

}  // namespace npuc::validation
