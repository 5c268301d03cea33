#if defined(__x86_64__)

#include "runtime/kernels/avx2/instructions.h"
#include "runtime/kernels/simd/all.h"

namespace npuc::kernels {

constinit const Microkernels kAvx2Microkernels = simd::microkernels_for<Avx2Instructions>();

}  // namespace npuc::kernels

#endif
