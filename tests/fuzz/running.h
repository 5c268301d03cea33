#pragma once

#include "npuc/compiled_model.h"

namespace npuc::fuzz {

inline constexpr int64_t kMemoryLimit = int64_t{1} << 20;

// Whether a run is short enough to fuzz with.
bool is_quick(const CompiledModel& model);

Arrays seeded_inputs(const CompiledModel& model);

// With the reference kernels, and with tuned ones that `variant` picks. Without float ops, they must agree to the bit.
void run_with_two_kernels(const CompiledModel& model, size_t variant);

}  // namespace npuc::fuzz
