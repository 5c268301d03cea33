#include "kernels/simd/all.h"

namespace npuc::kernels {
namespace {

// The compiler's own 16-byte vectors, which become NEON on Arm and SSE2 on x86.
struct Portable {
  static constexpr const char* kName = "portable";
  static constexpr int kVectorBytes = 16;
  static constexpr int kRows = 4;

  using Floats = simd::Vector<float, kVectorBytes>;
  using Doubles = simd::Vector<double, kVectorBytes>;
  using Ints = simd::Vector<int32_t, kVectorBytes>;
  using Unsigned = simd::Vector<uint32_t, kVectorBytes>;
  using Shorts = simd::Vector<uint16_t, kVectorBytes>;

  template <class Wide, class Element, int Count>
  static Wide widen(const void* from) {
    using Narrow = simd::Vector<Element, Count * sizeof(Element)>;
    return __builtin_convertvector(simd::Blocks<Portable>::read<Narrow>(from), Wide);
  }

  static Ints load_bytes(const void* from) { return widen<Ints, uint8_t, 4>(from); }
  static Ints load_shorts(const void* from) { return widen<Ints, uint16_t, 4>(from); }
  static Shorts widen_bytes(const void* from) { return widen<Shorts, uint8_t, 8>(from); }
  static Ints broadcast(const void* from) { return Ints{} + simd::Blocks<Portable>::read<int32_t>(from); }

  template <int Half>
  static Doubles to_doubles(Ints x) {
    return __builtin_convertvector(__builtin_shufflevector(x, x, 2 * Half, 2 * Half + 1), Doubles);
  }
  static Floats to_floats(Doubles low, Doubles high) {
    return __builtin_convertvector(__builtin_shufflevector(low, high, 0, 1, 2, 3), Floats);
  }

  static Shorts to_shorts(Ints low, Ints high) {
    return __builtin_convertvector(__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7), Shorts);
  }
  static void store_shorts(void* to, Ints low, Ints high) { simd::Blocks<Portable>::write(to, to_shorts(low, high)); }
  static void store_bytes(void* to, Ints low, Ints high) {
    using Bytes = simd::Vector<uint8_t, 8>;
    simd::Blocks<Portable>::write(to, __builtin_convertvector(to_shorts(low, high), Bytes));
  }

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return a * b + sum; }

  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    const auto bits = [](Ints x) { return reinterpret_cast<Unsigned>(x); };
    const auto first = [&](Ints x) { return reinterpret_cast<Ints>(bits(x) << 16) >> 16; };
    return reinterpret_cast<Ints>(bits(sum) + bits(first(a) * first(b)) + bits((a >> 16) * (b >> 16)));
  }
};

}  // namespace

constinit const Microkernels kPortableMicrokernels = simd::microkernels_for<Portable>();

}  // namespace npuc::kernels
