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
  int soc_model = 0;      // QNN's number for the SoC; 0 for an architecture.
  int vtcm_mb = 0;        // On-chip memory. A device refuses an HTP context that plans for more than it has.

  bool is_soc() const { return soc_model != 0; }
};

inline constexpr std::string_view kDefaultTarget = "v73";

std::span<const Target> all_targets();

// Ignores case. An unknown name is a UsageError that gives the nearest.
const Target& find_target(std::string_view name);

}  // namespace npuc
