#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc {

// One decision of the compiler, in the user's names.
struct Remark {
  enum class Kind : uint8_t {
    kRewrite,   // The meaning is kept.
    kDeclined,  // A rewrite nearly applied.
    kRepair,    // HTP forced an encoding, so values may change.
    kFallback,  // An op is on the CPU.
    kWarning,
    kMend,  // Qualcomm's simulator showed a fault, and confirmed this way around it.
  };

  Kind kind;
  std::string topic;  // The pass, rule or kind of warning, such as "fuse-clamp".
  Sources sources;
  std::string message;

  bool operator==(const Remark&) const = default;
};

using Report = std::vector<Remark>;

}  // namespace npuc
