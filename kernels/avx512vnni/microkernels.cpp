#if defined(__x86_64__)

#include "kernels/avx512/instructions.h"
#include "kernels/simd/gemm.h"

namespace npuc::kernels {
namespace {

struct Avx512Vnni : Avx512Instructions {
  // In assembly, since GCC 12 copies each sum to another register and back around the intrinsic.
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
  static Ints dot_quads(Ints sum, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

}  // namespace

constinit const GemmTable kAvx512VnniGemms = simd::integer_gemms_for<Avx512Vnni>();

}  // namespace npuc::kernels

#endif
