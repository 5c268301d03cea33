#pragma once

#include <span>
#include <string>
#include <string_view>

namespace npuc {

// An HTP architecture, or one SoC that has it.
struct Target {
  std::string_view name;  // "v73" or "SM8650"
  int arch = 0;           // 73
  bool has_fp16 = false;  // Without it, no float op is legal.
};

inline constexpr std::string_view kDefaultTarget = "v73";

std::span<const Target> all_targets();

// Ignores case. An unknown name is a UsageError that gives the nearest.
const Target& find_target(std::string_view name);

}  // namespace npuc
