#if defined(__x86_64__)

#include <immintrin.h>

#include "kernels/simd/all.h"

namespace npuc::kernels {
namespace {

// AVX2 with FMA. Its 16 registers hold 12 sums, two vectors of weights, one of data and a product.
struct Avx2 {
  static constexpr const char* kName = "avx2";
  static constexpr int kVectorBytes = 32;
  static constexpr int kRows = 6;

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
    return reinterpret_cast<Ints>(_mm256_set1_ps(simd::Blocks<Avx2>::read<float>(from)));
  }

  template <int Half>
  static Doubles to_doubles(Ints x) {
    return _mm256_cvtepi32_pd(_mm256_extracti128_si256(raw(x), Half));
  }
  static Floats to_floats(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
  }

  // Packing works within each half of a register.
  static __m256i to_shorts(Ints low, Ints high) {
    return _mm256_permute4x64_epi64(_mm256_packus_epi32(raw(low), raw(high)), 0b11'01'10'00);
  }
  static void store_shorts(void* to, Ints low, Ints high) {
    _mm256_storeu_si256(static_cast<__m256i*>(to), to_shorts(low, high));
  }
  static void store_bytes(void* to, Ints low, Ints high) {
    const __m256i shorts = _mm256_packus_epi32(raw(low), raw(high));
    const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    _mm_storeu_si128(static_cast<__m128i*>(to), _mm_shuffle_epi32(bytes, 0b11'01'10'00));
  }

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }

  // In assembly, since a compiler would move the products ahead of the sums and run out of registers.
  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
  }

  static Bytes shuffle_bytes(Bytes table, Bytes indices) {
    return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(raw(table), raw(indices)));
  }
};

}  // namespace

constinit const Microkernels kAvx2Microkernels = simd::microkernels_for<Avx2>();

}  // namespace npuc::kernels

#endif
