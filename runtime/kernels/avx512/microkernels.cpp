#if defined(__x86_64__)

#include "runtime/kernels/avx512/instructions.h"
#include "runtime/kernels/simd/all.h"

namespace npuc::kernels {

constinit const Microkernels kAvx512Microkernels = simd::microkernels_for<Avx512Instructions>();

}  // namespace npuc::kernels

#endif
