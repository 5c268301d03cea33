#pragma once

#if defined(__aarch64__)

#include <arm_neon.h>

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels {
namespace {  // Each file that is built for an instruction set has its own copy.

// What every AArch64 CPU has. Its 32 registers hold 24 sums, beside their weights and data.
struct NeonInstructions {
  static constexpr const char* kName = "neon";
  static constexpr int kVectorBytes = 16;
  static constexpr bool kHasMasks = false;
  static constexpr bool kHasFma = true;
  static constexpr int kSums = 24;
  static constexpr int kPanelsAtOnce = 2;
  static constexpr int kPairsCost = 4;

  using Floats = simd::Vector<float, kVectorBytes>;
  using Doubles = simd::Vector<double, kVectorBytes>;
  using Ints = simd::Vector<int32_t, kVectorBytes>;
  using Shorts = simd::Vector<uint16_t, kVectorBytes>;
  using Bytes = simd::Vector<int8_t, kVectorBytes>;

  template <class V>
  static V read(const void* from) {
    return simd::Blocks<NeonInstructions>::read<V>(from);
  }

  static Ints load_bytes(const void* from) {
    const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(read<uint32_t>(from)));
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
  }
  static Ints load_shorts(const void* from) { return vreinterpretq_s32_u32(vmovl_u16(read<uint16x4_t>(from))); }
  static Shorts widen_bytes(const void* from) { return vmovl_u8(read<uint8x8_t>(from)); }
  static Ints broadcast(const void* from) { return vdupq_n_s32(read<int32_t>(from)); }

  static Doubles load_as_doubles(const void* from) { return vcvtq_f64_s64(vmovl_s32(read<int32x2_t>(from))); }
  static Floats to_floats(Doubles low, Doubles high) { return vcvt_high_f32_f64(vcvt_f32_f64(low), high); }

  static Ints to_shorts(Ints low, Ints high) {
    return vreinterpretq_s32_s16(vuzp1q_s16(vreinterpretq_s16_s32(low), vreinterpretq_s16_s32(high)));
  }
  static Ints to_bytes(Ints low, Ints high) {
    const int8x16_t shorts = vreinterpretq_s8_s32(to_shorts(low, high));
    return vreinterpretq_s32_s8(vuzp1q_s8(shorts, shorts));
  }

  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return vfmaq_f64(sum, a, b); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return vfmaq_f32(sum, a, b); }
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    const int16x8_t x = vreinterpretq_s16_s32(a);
    const int16x8_t y = vreinterpretq_s16_s32(b);
    const int32x4_t pairs = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(sum), vreinterpretq_u32_s32(pairs)));
  }

  // TBL gives 0 for any index from 16 on, and pshufb only for a negative one.
  static Bytes shuffle_bytes(Bytes table, Bytes indices) {
    return vqtbl1q_s8(table, vandq_u8(vreinterpretq_u8_s8(indices), vdupq_n_u8(0x8F)));
  }
};

}  // namespace
}  // namespace npuc::kernels

#endif
