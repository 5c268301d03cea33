#include "runtime/kernels/simd/all.h"

namespace npuc::kernels {
namespace {

// The compiler's own 16-byte vectors, for any CPU.
struct Portable {
  static constexpr const char* kName = "portable";
  static constexpr int kVectorBytes = 16;
  static constexpr bool kHasMasks = false;
  static constexpr bool kHasFma = false;
  static constexpr int kSums = 8;
  static constexpr int kPanelsAtOnce = 1;
  static constexpr int kPairsCost = 4;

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

  static Doubles load_as_doubles(const void* from) { return widen<Doubles, int32_t, 2>(from); }
  static Floats to_floats(Doubles low, Doubles high) {
    return __builtin_convertvector(__builtin_shufflevector(low, high, 0, 1, 2, 3), Floats);
  }

  static Ints to_shorts(Ints low, Ints high) {
    const auto both = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    return reinterpret_cast<Ints>(__builtin_convertvector(both, Shorts));
  }
  static Ints to_bytes(Ints low, Ints high) {
    using Bytes = simd::Vector<uint8_t, kVectorBytes / 2>;
    const Bytes bytes = __builtin_convertvector(reinterpret_cast<Shorts>(to_shorts(low, high)), Bytes);
    return reinterpret_cast<Ints>(simd::Vector<uint64_t, kVectorBytes>{reinterpret_cast<uint64_t>(bytes), 0});
  }

  template <class V>
  static V multiply_add(V a, V b, V sum) {
    return a * b + sum;
  }

  static Ints dot_pairs(Ints sum, Ints a, Ints b) {
    const auto bits = [](Ints x) { return reinterpret_cast<Unsigned>(x); };
    const auto first = [&](Ints x) { return reinterpret_cast<Ints>(bits(x) << 16) >> 16; };
    return reinterpret_cast<Ints>(bits(sum) + bits(first(a) * first(b)) + bits((a >> 16) * (b >> 16)));
  }
};

}  // namespace

constinit const Microkernels kPortableMicrokernels = simd::microkernels_for<Portable>();

}  // namespace npuc::kernels
