#pragma once

#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/kernels/scalar_math.h"
#include "runtime/kernels/simd/microkernels.h"

// Two vectors are a block, the unit in which elements are loaded and stored.
//
// An instruction set is a struct with internal linkage, so that every template here has internal linkage too. It has:
//
//   kName, kVectorBytes, kHasMasks, kHasFma
//   kSums, kPanelsAtOnce                                A Gemm's largest tile: in vectors, and its width in blocks.
//   kPairsCost                                          The instructions that dot_pairs takes.
//   Ints load_bytes(p), Ints load_shorts(p)             Zero-extended.
//   Shorts widen_bytes(p)                               Likewise.
//   Ints broadcast(p)                                   Four bytes, at any address, in every lane.
//   Doubles load_as_doubles(p), to_floats(low, high)    From int32, and from doubles.
//   Ints to_bytes(low, high), to_shorts(low, high)      Packed from the start. The values are in range.
//   multiply_add(a, b, sum)                             Of floats and of doubles. With kHasFma it rounds once.
//   Ints dot_pairs(sum, a, b)                           Two int16 products in each lane. It wraps.
// and, if it has the instructions:
//   Ints dot_quads(sum, a, signed_b), kByteShift        Four byte products in each lane. `a` is signed if that is 128.
//   Ints load_start(p, bytes), store_start(...)         With kHasMasks. They touch no other bytes.
//   store_within<Most>(p, value, bytes)                 The same, for at most a quarter, a half or all of a vector.
//   Floats load_floats(p, count), store_floats(...)     The same for floats, without a branch.
//   Ints round_to_bytes(a, b, c, d, zeros)              Adds the int16 `zeros`, and saturates. No float is above 2^30.
//   Ints gather_shorts(table, indices)                  Four bytes from each of those uint16.
//   Shorts permute_shorts(low, high, indices)           From a table of two vectors, by the low bits of each index.
//   Bytes shuffle_bytes(table, indices)                 As x86's pshufb.
namespace npuc::kernels::simd {

template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = T;
};

template <class T, int Bytes>
using Vector = typename VectorOf<T, Bytes>::Type;

// Calls visit(i) for i from 0 to Count, written out, so that arrays of vectors stay in registers.
template <int Count, class Visit>
[[gnu::always_inline]] inline void unrolled(Visit visit) {
  [&]<int... I>(std::integer_sequence<int, I...>) { (visit(I), ...); }(std::make_integer_sequence<int, Count>{});
}

// In place of a Width, for a loop that is not worth a copy for each.
inline constexpr auto kAnyWidth = static_cast<Width>(3);

template <class Isa>
struct Blocks {
  static constexpr int kLanes = Isa::kVectorBytes / 4;
  static constexpr int kLength = 2 * kLanes;

  using Floats = Vector<float, Isa::kVectorBytes>;
  using Ints = Vector<int32_t, Isa::kVectorBytes>;
  using Whole = std::integral_constant<int64_t, kLength>;

  template <class V>
  struct Block {
    V low;
    V high;
  };

  template <class V>
  static V read(const void* from) {
    V value;
    if constexpr (requires { value.high; }) {  // GCC would copy a whole Block through the stack, in halves of vectors.
      value.low = read<decltype(value.low)>(from);
      value.high = read<decltype(value.low)>(static_cast<const std::byte*>(from) + sizeof(value.low));
    } else {
      std::memcpy(&value, from, sizeof(V));
    }
    return value;
  }

  template <class V>
  static void write(void* to, V value) {
    std::memcpy(to, &value, sizeof(V));
  }

  static Floats splat(float value) { return value - Floats{}; }
  static Ints splat(int32_t value) { return value + Ints{}; }

  // Where either is NaN, these give b.
  template <class V>
  static V larger(V a, V b) {
    return a > b ? a : b;
  }
  template <class V>
  static V smaller(V a, V b) {
    return a < b ? a : b;
  }

  // And these give NaN.
  static Floats maximum(Floats a, Floats b) { return a != a ? a : larger(a, b); }   // NOLINT(misc-redundant-expression)
  static Floats minimum(Floats a, Floats b) { return a != a ? a : smaller(a, b); }  // NOLINT(misc-redundant-expression)

  template <int Distance = kLanes / 2, class V, class Fold>
  static auto across_lanes(V x, Fold fold) {
    if constexpr (Distance == 0) {
      return x[0];
    } else {
      const V others = [&]<int... I>(std::integer_sequence<int, I...>) {
        return __builtin_shufflevector(x, x, (I ^ Distance)...);
      }(std::make_integer_sequence<int, kLanes>{});
      return across_lanes<Distance / 2>(fold(x, others), fold);
    }
  }

  // From 1 to sizeof(V) bytes, and zeros. V is a vector or a Block.
  template <class V>
  static V read_few(const std::byte* from, int64_t bytes) {
    if constexpr (!Isa::kHasMasks) {
      V value{};
      copy_few<sizeof(V) / 2>(reinterpret_cast<std::byte*>(&value), from, bytes);
      return value;
    } else if constexpr (sizeof(V) == sizeof(Ints)) {
      return reinterpret_cast<V>(Isa::load_start(from, bytes));
    } else {
      if (bytes <= sizeof(Ints)) return {Isa::load_start(from, bytes), Ints{}};
      return {read<Ints>(from), Isa::load_start(from + sizeof(Ints), bytes - sizeof(Ints))};
    }
  }

  template <class V>
  static void write_few(std::byte* to, V value, int64_t bytes) {
    if constexpr (!Isa::kHasMasks) {
      copy_few<sizeof(V) / 2>(to, reinterpret_cast<const std::byte*>(&value), bytes);
    } else if constexpr (sizeof(V) == sizeof(Ints)) {
      Isa::store_start(to, reinterpret_cast<Ints>(value), bytes);
    } else if (bytes <= sizeof(Ints)) {
      Isa::store_start(to, value.low, bytes);
    } else {
      write(to, value.low);
      Isa::store_start(to + sizeof(Ints), value.high, bytes - sizeof(Ints));
    }
  }

  // Up to 2 * Size bytes, without a call that would spill every vector register.
  template <int Size>
  static void copy_few(std::byte* to, const std::byte* from, int64_t bytes) {
    if (bytes >= Size) {
      std::memcpy(to, from, Size);
      std::memcpy(to + (bytes - Size), from + (bytes - Size), Size);
    } else if constexpr (Size > 1) {
      copy_few<Size / 2>(to, from, bytes);
    }
  }

  // Calls visit(first element, count) for blocks that cover a row. The last may overlap the one before. Only a row
  // shorter than a block has a count that is not Whole.
  template <class Visit>
  static void for_each(int64_t length, Visit visit) {
    if (length < kLength) {
      visit(0, length);
      return;
    }
    const int64_t last = length - kLength;
    for (int64_t first = 0;; first += kLength) {
      visit(first < last ? first : last, Whole{});
      if (first >= last) return;
    }
  }

  // Calls visit(constant) with the width as a compile-time constant.
  template <class Visit>
  static void with_width(Width width, Visit visit) {
    if (width == Width::kFloat) return visit(std::integral_constant<Width, Width::kFloat>{});
    if (width == Width::kByte) return visit(std::integral_constant<Width, Width::kByte>{});
    visit(std::integral_constant<Width, Width::kShort>{});
  }

  // Rounds to the nearest unsigned bytes.
  static Ints saturated_bytes(Floats low, Floats high) {
    if constexpr (requires { &Isa::round_to_bytes; }) return Isa::round_to_bytes(low, high, low, high, Ints{});
    const auto nearest = [](Floats x) {
      return reinterpret_cast<Ints>(smaller(larger(x, Floats{}), splat(255.0F)) + math::kRoundingShift) & 255;
    };
    return Isa::to_bytes(nearest(low), nearest(high));
  }

  // The saturated_bytes() of function(x, y), for a whole vector of unsigned bytes of each.
  template <class Function>
  static Ints map_bytes(const std::byte* x, const std::byte* y, Function function) {
    const auto quarter = [&](int i) {
      return function(Isa::load_bytes(x + i * kLanes), Isa::load_bytes(y + i * kLanes));
    };
    if constexpr (requires { &Isa::round_to_bytes; }) {
      return Isa::round_to_bytes(quarter(0), quarter(1), quarter(2), quarter(3), Ints{});
    } else {
      const Ints low = saturated_bytes(quarter(0), quarter(1));
      const Ints high = saturated_bytes(quarter(2), quarter(3));
      return [&]<int... I>(std::integer_sequence<int, I...>) {
        return __builtin_shufflevector(low, high, (I < kLanes / 2 ? I : I + kLanes / 2)...);
      }(std::make_integer_sequence<int, kLanes>{});
    }
  }

  template <class Count>
  static void write_bytes(std::byte* to, Ints packed, Count count) {
    std::is_same_v<Count, Whole> ? void(std::memcpy(to, &packed, kLength)) : write_few(to, packed, count);
  }

  // A Format in registers.
  template <Width W = kAnyWidth>
  class Codec {
    using Few =
        std::conditional_t<W == Width::kByte || W == Width::kShort, Ints, Block<Ints>>;  // Holds a block as stored.

   public:
    explicit Codec(const Format& format)
        : width_(format.width),
          flip_(splat(format.flip)),
          packed_flip_(
              splat(static_cast<int32_t>(format.flip * (format.width == Width::kByte ? 0x01010101U : 0x10001U)))),
          as_float_(splat(format.flip | std::bit_cast<int32_t>(0x1p23F))),
          float_zero_(splat(0x1p23F + static_cast<float>(format.zero))),
          rounded_zero_(splat(std::bit_cast<int32_t>(math::kRoundingShift) - format.zero)),
          short_zeros_(splat(static_cast<int32_t>(format.zero * 0x10001U))),
          least_bytes_(splat(
              W == Width::kByte ? static_cast<int32_t>((format.zero + static_cast<int32_t>(format.least)) * 0x01010101U)
                                : 0)),
          scale_(splat(format.scale)),
          least_(splat(format.least)),
          most_(splat(format.most)),
          reciprocal_(splat(1 / format.scale)),
          least_real_(least_ * scale_),
          most_real_(most_ * scale_) {}

    bool is_float() const { return width() == Width::kFloat; }
    int64_t bytes() const { return is_float() ? 4 : static_cast<int64_t>(width()); }

    // The bits of floats, or zero-extended integers as they are stored.
    template <class Count>
    Block<Ints> load_stored(const std::byte* row, int64_t first, Count count) const {
      const std::byte* from = row + first * bytes();
      if constexpr (std::is_same_v<Count, Whole>) {
        if (is_float()) return {read<Ints>(from), read<Ints>(from + sizeof(Ints))};
        if (width() == Width::kByte) return {Isa::load_bytes(from), Isa::load_bytes(from + kLanes)};
        return {Isa::load_shorts(from), Isa::load_shorts(from + 2 * kLanes)};
      } else {
        const auto padded = read_few<Few>(from, count * bytes());
        return load_stored(reinterpret_cast<const std::byte*>(&padded), 0, Whole{});
      }
    }

    Ints unsigned_value(Ints stored) const { return stored ^ flip_; }

    // An integer in the low bits of 2^23 is that float plus the integer.
    Floats steps(Ints stored) const {
      return is_float() ? reinterpret_cast<Floats>(stored) : reinterpret_cast<Floats>(stored ^ as_float_) - float_zero_;
    }

    Floats real(Ints stored) const { return is_float() ? steps(stored) : steps(stored) * scale_; }

    template <class Count>
    Block<Floats> load(const std::byte* row, int64_t first, Count count) const {
      const Block<Ints> stored = load_stored(row, first, count);
      return {real(stored.low), real(stored.high)};
    }

    // Quantizer::store, on integers.
    template <class Count>
    void store_steps(std::byte* row, int64_t first, Count count, Floats low, Floats high) const {
      if constexpr (W == Width::kByte && requires { &Isa::round_to_bytes; }) {
        using Bytes = Vector<uint8_t, Isa::kVectorBytes>;
        low = smaller(most_, low);
        high = smaller(most_, high);
        const Ints packed = Isa::round_to_bytes(low, high, low, high, short_zeros_);
        const Bytes bounded = larger(reinterpret_cast<Bytes>(packed), reinterpret_cast<Bytes>(least_bytes_));
        return write_bytes(row + first, reinterpret_cast<Ints>(bounded) ^ packed_flip_, count);
      }
      store_each(row, first, count, low, high, [&](Floats x) { return rounded(smaller(larger(x, least_), most_)); });
    }

    // Quantizer::quantize. Clamping before the division gives the same integer, and keeps infinities out of it.
    template <class Count>
    void store(std::byte* row, int64_t first, Count count, Floats low, Floats high) const {
      store_each(row, first, count, low, high,
                 [&](Floats x) { return rounded(in_steps(smaller(larger(x, least_real_), most_real_))); });
    }

   private:
    Width width() const { return W == kAnyWidth ? width_ : W; }

    template <class Count, class ToStored>
    void store_each(std::byte* row, int64_t first, Count count, Floats low, Floats high, ToStored to_stored) const {
      const auto stored = [&](Floats x) { return is_float() ? reinterpret_cast<Ints>(x) : to_stored(x); };
      store_unsigned(row + first * bytes(), count, stored(low), count > kLanes ? stored(high) : Ints{});
    }

    template <class Count>
    void store_unsigned(std::byte* to, Count count, Ints low, Ints high) const {
      constexpr bool kIsWhole = std::is_same_v<Count, Whole>;
      if (is_float()) {
        if (!kIsWhole) return write_few(to, Block<Ints>{low, high}, count * bytes());
        write(to, low);
        return write(to + sizeof(Ints), high);
      }
      const bool has_bytes = width() == Width::kByte;
      const Ints packed = (has_bytes ? Isa::to_bytes(low, high) : Isa::to_shorts(low, high)) ^ packed_flip_;
      if (!kIsWhole) return write_few(to, packed, count * bytes());
      has_bytes ? void(std::memcpy(to, &packed, kLength)) : write(to, packed);
    }

    Ints rounded(Floats steps) const { return reinterpret_cast<Ints>(steps + math::kRoundingShift) - rounded_zero_; }

    // A product by the rounded reciprocal, corrected once by its exact remainder, is the correctly rounded quotient
    // (Markstein's method), and is several times faster. kScaleLimit keeps the remainder from underflowing.
    Floats in_steps(Floats real) const {
      if constexpr (!Isa::kHasFma) return real / scale_;
      const Floats estimate = real * reciprocal_;
      return Isa::multiply_add(Isa::multiply_add(estimate, -scale_, real), reciprocal_, estimate);
    }

    Width width_;
    Ints flip_;
    Ints packed_flip_;
    Ints as_float_;
    Floats float_zero_;
    Ints rounded_zero_;
    Ints short_zeros_;
    Ints least_bytes_;
    Floats scale_;
    Floats least_;
    Floats most_;
    Floats reciprocal_;
    Floats least_real_;
    Floats most_real_;
  };
};

}  // namespace npuc::kernels::simd
