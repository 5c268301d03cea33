#pragma once

#include <immintrin.h>

#include "kernels/simd/block.h"

namespace npuc::kernels {
namespace {  // Each file that is built for an instruction set has its own copy.

// AVX-512 F, BW, DQ and VL.
struct Avx512Instructions {
  static constexpr const char* kName = "avx512";
  static constexpr int kVectorBytes = 64;
  static constexpr int kRows = 8;

  using Floats = simd::Vector<float, kVectorBytes>;
  using Doubles = simd::Vector<double, kVectorBytes>;
  using Ints = simd::Vector<int32_t, kVectorBytes>;
  using Shorts = simd::Vector<uint16_t, kVectorBytes>;
  using Bytes = simd::Vector<int8_t, kVectorBytes>;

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

  template <int Half>
  static Doubles to_doubles(Ints x) {
    constexpr int kAt = 8 * Half;
    const auto half = __builtin_shufflevector(x, x, kAt, kAt + 1, kAt + 2, kAt + 3, kAt + 4, kAt + 5, kAt + 6, kAt + 7);
    return _mm512_cvtepi32_pd(reinterpret_cast<__m256i>(half));
  }
  static Floats to_floats(Doubles low, Doubles high) {
    using Half = simd::Vector<float, kVectorBytes / 2>;
    return __builtin_shufflevector(__builtin_convertvector(low, Half), __builtin_convertvector(high, Half), 0, 1, 2, 3,
                                   4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  }

  // Packing works within each quarter of a register.
  static void store_shorts(void* to, Ints low, Ints high) {
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    _mm512_storeu_si512(to, _mm512_permutexvar_epi64(order, _mm512_packus_epi32(raw(low), raw(high))));
  }
  static void store_bytes(void* to, Ints low, Ints high) {
    const __m512i shorts = _mm512_packus_epi32(raw(low), raw(high));
    const auto bytes = reinterpret_cast<Ints>(_mm512_packus_epi16(shorts, shorts));
    simd::Blocks<Avx512Instructions>::write(to, __builtin_shufflevector(bytes, bytes, 0, 4, 8, 12, 1, 5, 9, 13));
  }

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }

  // In assembly, since a compiler would move the products ahead of the sums and run out of registers.
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
    return sum;
  }

  static Bytes shuffle_bytes(Bytes table, Bytes indices) {
    return reinterpret_cast<Bytes>(_mm512_shuffle_epi8(raw(table), raw(indices)));
  }
};

}  // namespace
}  // namespace npuc::kernels
