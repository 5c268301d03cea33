#pragma once

#include "core/support/buffer.h"
#include "npuc/compile.h"

namespace npuc {

// A compilation as bytes, for another process that runs the same version of npuc. It leaves out the source model.
struct Snapshot {
  Buffer context;
  Buffer graphs;  // What a context does not hold, and a device file needs.
  Buffer settings;
};

Snapshot take_snapshot(const Compilation& compilation);
Compilation restore(const Snapshot& snapshot);

}  // namespace npuc
