#if defined(__x86_64__)

#include "runtime/kernels/avx512/instructions.h"
#include "runtime/kernels/simd/gemm_table.h"

namespace npuc::kernels {
namespace {

struct Avx512Vnni : Avx512Instructions {
  static constexpr int kPairsCost = 1;
  static constexpr int kByteShift = 0;

  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm512_dpwssd_epi32(raw(sum), raw(a), raw(b)));
  }
  static Ints dot_quads(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm512_dpbusd_epi32(raw(sum), raw(a), raw(b)));
  }
};

}  // namespace

constinit const GemmTable kAvx512VnniGemms = simd::vnni_gemms_for<Avx512Vnni>();

}  // namespace npuc::kernels

#endif
