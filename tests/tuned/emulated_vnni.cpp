// The VNNI microkernels with their two instructions written out, as Intel's manual defines them, so that a CPU with
// plain AVX-512 can test them.
#if defined(__x86_64__)

#include "runtime/kernels/avx512/instructions.h"
#include "runtime/kernels/simd/gemm_table.h"

namespace npuc::kernels {
namespace {

struct EmulatedVnni : Avx512Instructions {
  static constexpr int kPairsCost = 1;
  static constexpr int kByteShift = 0;

  static Ints dot_quads(Ints sum, Ints unsigned_a, Ints signed_b) {
    const auto a = reinterpret_cast<Shorts>(unsigned_a);
    const auto b = reinterpret_cast<Shorts>(signed_b);
    const auto high_byte = [](Shorts x) { return reinterpret_cast<Ints>(_mm512_srai_epi16(raw(x), 8)); };
    sum = dot_pairs(sum, reinterpret_cast<Ints>(a & 255), high_byte(b << 8));
    return dot_pairs(sum, reinterpret_cast<Ints>(a >> 8), high_byte(b));
  }
};

}  // namespace

extern const GemmTable kEmulatedVnniGemms;
constinit const GemmTable kEmulatedVnniGemms = simd::vnni_gemms_for<EmulatedVnni>();

}  // namespace npuc::kernels

#endif
