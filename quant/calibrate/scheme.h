#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "delegate/target/target.h"

namespace npuc::calibrate {

inline constexpr int kFloatBits = 0;

// How an activation is held, cheapest first.
enum class Rung : uint8_t { k8Bits, k16Bits, kFloat16, kFloat32 };

struct Scheme {
  std::string_view name;
  int activation_bits = kFloatBits;
  int weight_bits = kFloatBits;
  bool blockwise = false;
  int first_arch = 0;
  bool on_cpu = false;

  bool is_float() const { return activation_bits == kFloatBits; }
  Rung rung() const {
    if (is_float()) return on_cpu ? Rung::kFloat32 : Rung::kFloat16;
    return activation_bits == 16 ? Rung::k16Bits : Rung::k8Bits;
  }
};

inline constexpr Scheme kFp16{"fp16"};
inline constexpr Scheme kCpu{.name = "cpu", .on_cpu = true};

// The scheme with 16-bit activations and the same weights.
Scheme with_16_bit_activations(const Scheme& scheme);

// Also "fp16" and "cpu". Refuses a scheme that the target lacks.
Scheme find_scheme(const std::string& name, const Target& target);

// The target's schemes that are at least as wide in every way, narrowest first, from this one on.
std::vector<Scheme> wider_schemes(const Scheme& scheme, const Target& target);

}  // namespace npuc::calibrate
