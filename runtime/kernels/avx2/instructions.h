#pragma once

#include <immintrin.h>

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels {
namespace {  // Each file that is built for an instruction set has its own copy.

// AVX2 with FMA. Its 16 registers hold 12 sums, two vectors of weights, one of data and a product.
struct Avx2Instructions {
  static constexpr const char* kName = "avx2";
  static constexpr int kVectorBytes = 32;
  static constexpr bool kHasMasks = false;
  static constexpr bool kHasFma = true;
  static constexpr int kSums = 12;
  static constexpr int kPanelsAtOnce = 1;
  static constexpr int kPairsCost = 2;

  using Floats = simd::Vector<float, kVectorBytes>;
  using Doubles = simd::Vector<double, kVectorBytes>;
  using Ints = simd::Vector<int32_t, kVectorBytes>;
  using Shorts = simd::Vector<uint16_t, kVectorBytes>;
  using Bytes = simd::Vector<int8_t, kVectorBytes>;

  template <class V>
  static __m256i raw(V value) {
    return reinterpret_cast<__m256i>(value);
  }

  static __m128i load_half(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

  static Ints load_bytes(const void* from) {
    return reinterpret_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
  static Ints load_shorts(const void* from) { return reinterpret_cast<Ints>(_mm256_cvtepu16_epi32(load_half(from))); }
  static Shorts widen_bytes(const void* from) {
    return reinterpret_cast<Shorts>(_mm256_cvtepu8_epi16(load_half(from)));
  }

  // As a float, because AMD's CPUs then need no vector unit for it.
  static Ints broadcast(const void* from) {
    return reinterpret_cast<Ints>(_mm256_set1_ps(simd::Blocks<Avx2Instructions>::read<float>(from)));
  }

  static Doubles load_as_doubles(const void* from) { return _mm256_cvtepi32_pd(load_half(from)); }
  static Floats to_floats(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
  }

  // Packing works within each half of a register.
  static Ints to_shorts(Ints low, Ints high) {
    return reinterpret_cast<Ints>(_mm256_permute4x64_epi64(_mm256_packus_epi32(raw(low), raw(high)), 0b11'01'10'00));
  }
  static Ints to_bytes(Ints low, Ints high) {
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0);
    const __m256i shorts = _mm256_packus_epi32(raw(low), raw(high));
    return reinterpret_cast<Ints>(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts, shorts), order));
  }

  static Ints round_to_bytes(Floats a, Floats b, Floats c, Floats d, Ints zeros) {
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const auto shorts = [&](Floats low, Floats high) {
      return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high)), raw(zeros));
    };
    return reinterpret_cast<Ints>(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts(a, b), shorts(c, d)), order));
  }

  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm256_fmadd_pd(a, b, sum); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    return reinterpret_cast<Ints>(_mm256_add_epi32(raw(sum), _mm256_madd_epi16(raw(a), raw(b))));
  }

  static Bytes shuffle_bytes(Bytes table, Bytes indices) {
    return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(raw(table), raw(indices)));
  }
};

}  // namespace
}  // namespace npuc::kernels
