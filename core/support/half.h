#pragma once

#include <cstdint>

// IEEE half precision, held as its bits.
namespace npuc {

inline constexpr float kLargestHalf = 65504.0F;

uint16_t float_to_half(float value);  // Rounds half to even; what is too large becomes infinite.
float half_to_float(uint16_t bits);

inline float round_to_half(float value) { return half_to_float(float_to_half(value)); }

}  // namespace npuc
