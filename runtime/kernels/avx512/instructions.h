#pragma once

#include <immintrin.h>

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels {
namespace {  // Each file that is built for an instruction set has its own copy.

// AVX-512 F, BW, DQ and VL.
struct Avx512Instructions {
  static constexpr const char* kName = "avx512";
  static constexpr int kVectorBytes = 64;
  static constexpr bool kHasMasks = true;
  static constexpr bool kHasFma = true;
  static constexpr int kSums = 24;
  static constexpr int kPanelsAtOnce = 2;
  static constexpr int kPairsCost = 2;

  using Floats = simd::Vector<float, kVectorBytes>;
  using Doubles = simd::Vector<double, kVectorBytes>;
  using Ints = simd::Vector<int32_t, kVectorBytes>;
  using Shorts = simd::Vector<uint16_t, kVectorBytes>;

  template <class V>
  static __m512i raw(V value) {
    return reinterpret_cast<__m512i>(value);
  }

  template <class V>
  static V read(const void* from) {
    return simd::Blocks<Avx512Instructions>::read<V>(from);
  }

  static Ints load_bytes(const void* from) {
    return reinterpret_cast<Ints>(_mm512_cvtepu8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from))));
  }
  static __m256i load_half(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
  static Ints load_shorts(const void* from) { return reinterpret_cast<Ints>(_mm512_cvtepu16_epi32(load_half(from))); }
  static Shorts widen_bytes(const void* from) {
    return reinterpret_cast<Shorts>(_mm512_cvtepu8_epi16(load_half(from)));
  }
  static Ints broadcast(const void* from) { return Ints{} + read<int32_t>(from); }

  static Doubles load_as_doubles(const void* from) { return _mm512_cvtepi32_pd(load_half(from)); }
  static Floats to_floats(Doubles low, Doubles high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
  }

  // Packing works within each quarter of a register.
  static Ints to_shorts(Ints low, Ints high) {
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    return reinterpret_cast<Ints>(_mm512_permutexvar_epi64(order, _mm512_packus_epi32(raw(low), raw(high))));
  }
  static Ints to_bytes(Ints low, Ints high) {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
    const __m512i shorts = _mm512_packus_epi32(raw(low), raw(high));
    return reinterpret_cast<Ints>(_mm512_permutexvar_epi32(order, _mm512_packus_epi16(shorts, shorts)));
  }

  static Ints round_to_bytes(Floats a, Floats b, Floats c, Floats d, Ints zeros) {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const auto shorts = [&](Floats low, Floats high) {
      return _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(low), _mm512_cvtps_epi32(high)), raw(zeros));
    };
    return reinterpret_cast<Ints>(_mm512_permutexvar_epi32(order, _mm512_packus_epi16(shorts(a, b), shorts(c, d))));
  }

  // An access that crosses a cache line is slow even where its mask is clear, so these take the shortest register.
  static __mmask64 first_bytes(int64_t count) { return ~uint64_t{0} >> (kVectorBytes - count); }
  static Ints load_start(const void* from, int64_t bytes) {
    const __mmask64 mask = first_bytes(bytes);
    if (bytes <= 16) return reinterpret_cast<Ints>(_mm512_zextsi128_si512(_mm_maskz_loadu_epi8(mask, from)));
    if (bytes <= 32) return reinterpret_cast<Ints>(_mm512_zextsi256_si512(_mm256_maskz_loadu_epi8(mask, from)));
    return reinterpret_cast<Ints>(_mm512_maskz_loadu_epi8(mask, from));
  }
  static void store_start(void* to, Ints value, int64_t bytes) {
    if (bytes <= 16) return store_within<16>(to, value, bytes);
    bytes <= 32 ? store_within<32>(to, value, bytes) : store_within<64>(to, value, bytes);
  }
  template <int Most>
  static void store_within(void* to, Ints value, int64_t bytes) {
    if constexpr (Most == 16) return _mm_mask_storeu_epi8(to, first_bytes(bytes), _mm512_castsi512_si128(raw(value)));
    if constexpr (Most == 32)
      return _mm256_mask_storeu_epi8(to, first_bytes(bytes), _mm512_castsi512_si256(raw(value)));
    _mm512_mask_storeu_epi8(to, first_bytes(bytes), raw(value));
  }

  static Floats load_floats(const void* from, int64_t count) {
    return _mm512_maskz_loadu_ps(0xFFFF >> (16 - count), from);
  }
  static void store_floats(void* to, Floats value, int64_t count) {
    _mm512_mask_storeu_ps(to, 0xFFFF >> (16 - count), value);
  }

  static Ints gather_shorts(const void* table, Ints indices) {
    return reinterpret_cast<Ints>(_mm512_i32gather_epi32(raw(indices), table, 2));
  }

  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm512_fmadd_pd(a, b, sum); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm512_add_epi32(raw(sum), _mm512_madd_epi16(raw(a), raw(b))));
  }

  static Shorts permute_shorts(Shorts low, Shorts high, Shorts indices) {
    return reinterpret_cast<Shorts>(_mm512_permutex2var_epi16(raw(low), raw(indices), raw(high)));
  }
};

}  // namespace
}  // namespace npuc::kernels
