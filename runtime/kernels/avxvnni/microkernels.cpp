#if defined(__x86_64__)

#include "runtime/kernels/avx2/instructions.h"
#include "runtime/kernels/simd/gemm_table.h"

namespace npuc::kernels {
namespace {

struct AvxVnni : Avx2Instructions {
  static constexpr int kPairsCost = 1;
  static constexpr int kByteShift = 0;

  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm256_dpwssd_avx_epi32(raw(sum), raw(a), raw(b)));
  }
  static Ints dot_quads(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm256_dpbusd_avx_epi32(raw(sum), raw(a), raw(b)));
  }
};

}  // namespace

constinit const GemmTable kAvxVnniGemms = simd::vnni_gemms_for<AvxVnni>();

}  // namespace npuc::kernels

#endif
