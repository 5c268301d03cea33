#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// Functions of a float32 that give the same bits on every machine: they use only IEEE's basic operations, each rounded
// on its own. They have no branches but selects, so loops over them vectorize. Each is within 3 ulp.
namespace npuc::kernels::math {

// Adding this leaves a float below 2^22 with no fraction, and its integer in the low bits.
inline constexpr float kRoundingShift = 12582912.0F;

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = static_cast<float>(0.6931471805599453 - 0.693359375);

inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Horner's rule, with the constant term first.
template <class... Rest>
inline float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return polynomial(x, rest...) * x + first;
  }
}

inline float exp(float x) {
  constexpr float kUnderflow = -104;
  constexpr float kOverflow = 89;
  const float above = x < kUnderflow ? kUnderflow : x;
  const float bounded = above > kOverflow ? kOverflow : above;
  const float shifted = bounded * kLog2E + kRoundingShift;
  const float n = shifted - kRoundingShift;
  const float r = (bounded - n * kLn2High) - n * kLn2Low;
  const float series = polynomial(r, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);

  // 2^n in two factors, since it may be no normal float itself.
  const uint32_t exponents = std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kRoundingShift) + 2 * 127;
  const uint32_t half = exponents >> 1;
  const float last = x < kUnderflow ? 0.0F : std::bit_cast<float>((exponents - half) << 23);
  return series * std::bit_cast<float>(half << 23) * last;
}

inline float log(float x) {
  constexpr uint32_t kSqrtHalf = 0x3F3504F3;
  const bool subnormal = x < std::numeric_limits<float>::min();
  const uint32_t bits = std::bit_cast<uint32_t>(subnormal ? x * 0x1p23F : x) - kSqrtHalf;
  const float n = static_cast<float>(static_cast<int32_t>(bits) >> 23) - (subnormal ? 23.0F : 0.0F);
  const float m = std::bit_cast<float>((bits & 0x7FFFFF) + kSqrtHalf);

  // ln m = 2 atanh s
  const float s = (m - 1) / (m + 1);
  const float tail = s * (s * s) * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const float result = n * kLn2High + (2 * s + (tail + n * kLn2Low));
  const float not_positive = x == 0 ? -kInfinity : std::numeric_limits<float>::quiet_NaN();
  return x > 0 ? (x < kInfinity ? result : x) : not_positive;
}

inline float tanh(float x) {
  const float size = std::abs(x);
  const float near = size * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835, -8.86323553e-3F,
                                       3.59212804e-3F, -1.45583439e-3F, 5.90027441e-4F);
  const float far = 1 - 2 / (exp(2 * size) + 1);
  return std::copysign(size < 0.6F ? near : far, x);
}

inline float erf(float x) {
  const float size = std::abs(x);
  const float near =
      size * polynomial(x * x, 1.12837917F, -3.76126389e-1F, 1.12837917e-1F, -2.68661706e-2F, 5.22397763e-3F,
                        -8.54832702e-4F, 1.20553330e-4F, -1.49256504e-5F, 1.64621144e-6F, -1.63658447e-7F);
  // A least-squares fit of erfc(x) exp(x^2) in 1/x, from 1 to 4. Beyond that erf rounds to 1.
  const float bounded = size > 4 ? 4.0F : size;
  const float far =
      1 - exp(-bounded * bounded) * polynomial(1 / bounded, 0.000423122643F, 0.556782109F, 0.0561903165F, -0.520965328F,
                                               0.601116189F, -0.378960979F, 0.133702661F, -0.0207045231F);
  return std::copysign(size < 1 ? near : far, x);
}

inline float sigmoid(float x) {
  const float small = exp(-std::abs(x));
  return (x < 0 ? small : 1.0F) / (1 + small);
}

inline float softplus(float x) {
  // The quotient makes up for the rounding of 1 + small.
  const float small = exp(-std::abs(x));
  const float sum = 1 + small;
  return (x > 0 ? x : 0.0F) + (sum == 1 ? small : log(sum) * (small / (sum - 1)));
}

}  // namespace npuc::kernels::math
