#pragma once

#include "runtime/kernels/simd/microkernels.h"

namespace npuc::kernels::tuned {

// Two bytes have only 65536 pairs of values, so a formula with half the operations can be tried on all of them. It
// rounds differently from the literal one, which shows in the few pairs that come near a tie; so its coefficients are
// nudged until none does. If that fails, or is not worth its time for `count` results, there is no shortcut.
Shortcut find_shortcut(const Combine& op, int64_t count, const Microkernels& isa);

}  // namespace npuc::kernels::tuned
