#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace npuc {

// What an op computes in. HTP has separate kernels for each, and they differ in the ranks that they take.
enum class Arithmetic : uint8_t { kFloat, kQuantized8, kQuantized16, kInt32, kUInt8, kBool, kOther };
std::span<const std::string_view> enum_names(Arithmetic);

struct OpSupport {
  std::string_view op;
  std::array<int, static_cast<size_t>(Arithmetic::kOther)> max_ranks;  // 0 where there is no kernel.
  bool quantized_needs_fp16 = false;                                   // HTP dequantizes and computes it in fp16.

  int max_rank(Arithmetic arithmetic) const {
    return arithmetic == Arithmetic::kOther ? 0 : max_ranks[static_cast<size_t>(arithmetic)];
  }
};

// Every op that HTP has, by its label.
std::span<const OpSupport> supported_ops();

// Null if HTP lacks the op.
const OpSupport* find_support(std::string_view op);

}  // namespace npuc
