#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "delegate/target/target.h"

namespace npuc::calibrate {

inline constexpr int kFloatBits = 0;

struct Scheme {
  std::string_view name;
  int activation_bits = kFloatBits;
  int weight_bits = kFloatBits;
  bool blockwise = false;
  int first_arch = 0;

  bool is_float() const { return activation_bits == kFloatBits; }
};

inline constexpr Scheme kFp16{"fp16"};

// Also "fp16". Refuses a scheme that the target lacks.
Scheme find_scheme(const std::string& name, const Target& target);

// The target's schemes that are at least as wide in every way, narrowest first, from this one on.
std::vector<Scheme> wider_schemes(const Scheme& scheme, const Target& target);

}  // namespace npuc::calibrate
