#if defined(__aarch64__)

#include "runtime/kernels/neon/instructions.h"
#include "runtime/kernels/simd/all.h"

namespace npuc::kernels {

constinit const Microkernels kNeonMicrokernels = simd::microkernels_for<NeonInstructions>();

}  // namespace npuc::kernels

#endif
