#include "core/support/half.h"

#include <bit>

namespace npuc {
namespace {

#if defined(__aarch64__)
using Half = __fp16;  // GCC 12 has no _Float16 for C++ there.
#else
using Half = _Float16;
#endif

}  // namespace

uint16_t float_to_half(float value) { return std::bit_cast<uint16_t>(static_cast<Half>(value)); }

float half_to_float(uint16_t bits) { return static_cast<float>(std::bit_cast<Half>(bits)); }

}  // namespace npuc
