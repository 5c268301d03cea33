#if defined(__aarch64__)

#include "runtime/kernels/neon/instructions.h"
#include "runtime/kernels/simd/gemm_table.h"

namespace npuc::kernels {
namespace {

// Armv8.2's dot products. SDOT takes two signed operands, so the data is staged as signed bytes.
struct NeonDot : NeonInstructions {
  static constexpr int kByteShift = 128;

  static Ints dot_quads(Ints sum, Ints a, Ints b) {
    return vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
  }
};

}  // namespace

constinit const GemmTable kNeonDotGemms = simd::gemms_for<NeonDot, Arithmetic::kQuads, Arithmetic::kDepthwiseQuads>();

}  // namespace npuc::kernels

#endif
