#pragma once

#include <string>

#include "core/ir/axis_change.h"

namespace npuc {

// Says that a tensor holds the value of one in the user's model, perhaps quantized. To get that one back, undo the
// permutation and reshape to `shape`.
struct Origin {
  std::string name;
  Shape shape;
  Ints permutation;  // Of this tensor's rank, or empty for none.

  // The origin of the same value after the change.
  Origin after(const AxisChange& change) const;

  bool operator==(const Origin&) const = default;
};

}  // namespace npuc
