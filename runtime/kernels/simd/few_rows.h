#pragma once

#include "runtime/kernels/simd/gemm_results.h"

// Decoding multiplies a few rows by a cache of 16-bit keys or values, which would take longer to pack than to use. So
// this reads the matrix as it is stored, and it is the rows that are split into planes.
namespace npuc::kernels::simd {

template <class Isa>
class FewRowProducts {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;
  using Doubles = Vector<double, Isa::kVectorBytes>;
  using Shorts = Vector<uint16_t, Isa::kVectorBytes>;

  static constexpr int64_t kVectorBytes = Isa::kVectorBytes;
  static constexpr int kPlanes = 2 * kFewRows;
  static constexpr int64_t kFlushDepth = 128;  // A product has at most 23 bits.

 public:
  [[gnu::flatten]] static void multiply(const Gemm& gemm, const FewRows& few) {
    for (int64_t column = 0; column < gemm.columns; column += B::kLength) {
      const Part part{gemm.heads + column / B::kLength * gemm.head_bytes, gemm.output_offsets, gemm.rows, column,
                      B::smaller(gemm.columns - column, int64_t{B::kLength})};
      Doubles totals[4 * kFewRows];
      unrolled<4 * kFewRows>([&](int i) { totals[i] = few.biases[i / 4] - Doubles{}; });
      for (int64_t first = 0; first < few.depth; first += kFlushDepth) {
        Ints sums[kPlanes][2];
        B::for_each(part.columns, [&](int64_t /*first*/, auto count) { sum(few, column, count, first, sums); });
        unrolled<4 * kFewRows>([&](int i) {
          const auto plane = [&](int which) {
            return Isa::load_as_doubles(reinterpret_cast<const std::byte*>(sums[i / 4 * 2 + which]) +
                                        i % 4 * kVectorBytes / 2);
          };
          totals[i] += Isa::multiply_add(plane(0), 256.0 - Doubles{}, plane(1));
        });
      }
      GemmResults<Isa>::finish(gemm, part, totals);
    }
  }

 private:
  template <int First, int... I>
  static Ints paired(Shorts a, Shorts b, std::integer_sequence<int, I...> /*unused*/) {
    return reinterpret_cast<Ints>(__builtin_shufflevector(a, b, (First + I / 2 + I % 2 * B::kLength)...));
  }

  template <class Count>
  [[gnu::flatten, gnu::noinline]] static void sum(const FewRows& few, int64_t column, Count count, int64_t first,
                                                  Ints (&results)[kPlanes][2]) {
    constexpr std::make_integer_sequence<int, B::kLength> kIndices;
    const auto sign = static_cast<uint16_t>(few.flip ^ 0x8000);
    const auto load = [&](int64_t k) {
      const std::byte* from = few.matrix.data + k * few.matrix.stride + 2 * column;
      const bool is_whole = std::is_same_v<Count, typename B::Whole>;
      return (is_whole ? B::template read<Shorts>(from) : B::template read_few<Shorts>(from, 2 * count)) ^ sign;
    };
    Ints sums[kPlanes][2] = {};
    for (int64_t k = first, end = B::smaller(first + kFlushDepth, few.depth); k < end; k += 2) {
      const Shorts even = load(k);
      const Shorts odd = load(B::smaller(k + 1, end - 1));
      const Ints low = paired<0>(even, odd, kIndices);
      const Ints high = paired<B::kLanes>(even, odd, kIndices);
      unrolled<kPlanes>([&](int plane) {
        const Ints x = Isa::broadcast(few.planes + plane * few.plane_length + k);
        sums[plane][0] = Isa::dot_pairs(sums[plane][0], x, low);
        sums[plane][1] = Isa::dot_pairs(sums[plane][1], x, high);
      });
    }
    unrolled<2 * kPlanes>([&](int i) { results[i / 2][i % 2] = sums[i / 2][i % 2]; });
  }
};

}  // namespace npuc::kernels::simd
