#if defined(__x86_64__)

#include "kernels/avx512/instructions.h"
#include "kernels/simd/all.h"

namespace npuc::kernels {

constinit const Microkernels kAvx512Microkernels = simd::microkernels_for<Avx512Instructions>();

}  // namespace npuc::kernels

#endif
