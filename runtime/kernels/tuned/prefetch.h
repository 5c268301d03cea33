#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace npuc::kernels {

// Asks for the start of a block, in the order in which memory gives it fastest. It is for what is read out of order
// soon after, and is likely not to be in any cache.
[[gnu::always_inline]] inline void prefetch(const void* block, int64_t bytes) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kMostBytes = 256 << 10;
  for (int64_t at = 0; at < std::min(bytes, kMostBytes); at += kLine)
    __builtin_prefetch(static_cast<const std::byte*>(block) + at, 0, 2);
}

}  // namespace npuc::kernels
