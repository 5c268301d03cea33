#pragma once

#include <utility>

#include "kernels/simd/block.h"

// The innermost loops of a Gemm. A tile of a few rows and vectors of columns keeps its sums in registers from the first
// step to the last. Each loop is a function that does nothing else, or compilers shuffle the sums between registers.
//
// No instruction here saturates: x86's pmaddubsw is never used.
namespace npuc::kernels::simd {

// The rows whose sums are held in memory at once. Every tile's height divides it.
inline constexpr int64_t kBatchRows = 24;

// Some rows of data by one panel, or by two that follow each other.
struct Batch {
  const std::byte* data;
  const int64_t* data_offsets;
  int64_t rows;
  const Run* runs;
  const Run* runs_end;
  const std::byte* weights;
  int64_t panel_bytes;

  // Weights that are needed later, of which a little is prefetched at each step.
  uintptr_t ahead;
  uintptr_t ahead_step;
};

// Calls visit(i) for i from 0 to Count, written out, so that arrays of vectors stay in registers.
template <int Count, class Visit>
[[gnu::always_inline]] inline void unrolled(Visit visit) {
  [&]<int... I>(std::integer_sequence<int, I...>) { (visit(I), ...); }(std::make_integer_sequence<int, Count>{});
}

// `Sums` is Floats or Ints. Sums go to [panel][kBatchRows][2] vectors.
template <class Isa, class Sums, bool InQuads = false>
class GemmSums {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;

  static constexpr bool kIsFloat = !std::is_same_v<Sums, Ints>;
  static constexpr int kVectorBytes = Isa::kVectorBytes;
  static constexpr int kMostRows = 8;  // Each takes a general register.

 public:
  static void dense(Batch& batch, int64_t vectors, Sums* sums) {
    if constexpr (Isa::kPanelsAtOnce > 1) {
      if (vectors == 4) return dense_tiles<4>(batch, sums);
      if (vectors == 3) return dense_tiles<3>(batch, sums);
    }
    vectors == 2 ? dense_tiles<2>(batch, sums) : dense_tiles<1>(batch, sums);
  }

  static void depthwise(const Batch& batch, Sums* sums) {
    depthwise_rows<1>(batch, depthwise_rows<Isa::kSums / 3>(batch, 0, sums), sums);
  }

 private:
  template <int Vectors>
  static void dense_tiles(Batch& batch, Sums* sums) {
    constexpr int kRows = Isa::kSums / Vectors < kMostRows ? Isa::kSums / Vectors : kMostRows;
    int64_t row = dense_rows<kRows, Vectors>(batch, 0, sums);
    if (row < batch.rows) row = dense_rows<kRows / 2, Vectors>(batch, row, sums);
    if (row < batch.rows) dense_rows<1, Vectors>(batch, row, sums);
  }

  static Sums multiply_add(Sums sum, Sums data, Sums weights) {
    if constexpr (kIsFloat) {
      return Isa::multiply_add(data, weights, sum);
    } else if constexpr (InQuads) {
      return Isa::dot_quads(sum, data, weights);
    } else {
      return Isa::dot_pairs(sum, data, weights);
    }
  }

  // Does as many whole tiles as there are from that row on, and gives the next row.
  template <int Rows, int Vectors>
  [[gnu::flatten, gnu::noinline]] static int64_t dense_rows(Batch& batch, int64_t first, Sums* results) {
    for (; first + Rows <= batch.rows; first += Rows) {
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = batch.data + batch.data_offsets[first + row]; });
      Sums sums[Rows][Vectors];
      unrolled<Rows * Vectors>([&](int i) { sums[i / Vectors][i % Vectors] = Sums{}; });
      const std::byte* weights = batch.weights;
      const int64_t panel_bytes = batch.panel_bytes;
      uintptr_t ahead = batch.ahead;
      const Run* run = batch.runs;
      do {
        const int64_t end = run->offset + int64_t{4} * run->steps;
        int64_t at = run->offset;
        do {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
          ahead += batch.ahead_step;
          Sums w[Vectors];
          unrolled<Vectors>([&](int vector) {
            w[vector] = B::template read<Sums>(weights + vector / 2 * panel_bytes + vector % 2 * kVectorBytes);
          });
          unrolled<Rows>([&](int row) {
            const auto x = reinterpret_cast<Sums>(Isa::broadcast(data[row] + at));
            unrolled<Vectors>([&](int vector) { sums[row][vector] = multiply_add(sums[row][vector], x, w[vector]); });
          });
          weights += 2 * kVectorBytes;
          at += 4;
        } while (at != end);
      } while (++run != batch.runs_end);
      batch.ahead = ahead;
      unrolled<Rows * Vectors>([&](int i) {
        const int row = i / Vectors;
        const int vector = i % Vectors;
        results[(vector / 2 * kBatchRows + first + row) * 2 + vector % 2] = sums[row][vector];
      });
    }
    return first;
  }

  // Pairs the int16 of a with those of b, from the first or the second half of each 16 bytes: one instruction anywhere.
  template <int Half>
  static Ints paired(Ints a, Ints b) {
    using Shorts = Vector<int16_t, kVectorBytes>;
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return reinterpret_cast<Ints>(
          __builtin_shufflevector(reinterpret_cast<Shorts>(a), reinterpret_cast<Shorts>(b),
                                  (I / 8 * 8 + Half * 4 + I % 8 / 2 + I % 2 * B::kLength)...));
    }(std::make_integer_sequence<int, B::kLength>{});
  }

  // Undoes the order in which paired() leaves the columns.
  template <int Half>
  static Sums in_order(Sums first, Sums second) {
    if constexpr (kIsFloat) return Half == 0 ? first : second;
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      constexpr auto kPlace = [](int column) { return column / 8 * 4 + column % 4 + column / 4 % 2 * B::kLanes; };
      return __builtin_shufflevector(first, second, kPlace(Half * B::kLanes + I)...);
    }(std::make_integer_sequence<int, B::kLanes>{});
  }

  // A block of one tap of floats, or of two taps of int16.
  static auto load_taps(const std::byte* first, const std::byte* second) {
    const auto a = B::template read<Sums>(first);
    const auto b = B::template read<Sums>(second);
    if constexpr (kIsFloat) {
      return typename B::template Block<Sums>{a, b};
    } else {
      return typename B::template Block<Sums>{paired<0>(a, b), paired<1>(a, b)};
    }
  }

  template <int Rows>
  [[gnu::flatten, gnu::noinline]] static int64_t depthwise_rows(const Batch& batch, int64_t first, Sums* results) {
    for (; first + Rows <= batch.rows; first += Rows) {
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = batch.data + batch.data_offsets[first + row]; });
      Sums sums[Rows][2];
      unrolled<Rows>([&](int row) { sums[row][0] = sums[row][1] = Sums{}; });
      const std::byte* weights = batch.weights;
      const Run* run = batch.runs;
      do {
        const int64_t offset = run->offset;
        const int64_t second_offset = kIsFloat ? offset + kVectorBytes : run->second_offset;
        const auto w = load_taps(weights, weights + kVectorBytes);
        unrolled<Rows>([&](int row) {
          const auto x = load_taps(data[row] + offset, data[row] + second_offset);
          sums[row][0] = multiply_add(sums[row][0], x.low, w.low);
          sums[row][1] = multiply_add(sums[row][1], x.high, w.high);
        });
        weights += 2 * kVectorBytes;
      } while (++run != batch.runs_end);
      unrolled<Rows>([&](int row) {
        results[(first + row) * 2] = in_order<0>(sums[row][0], sums[row][1]);
        results[(first + row) * 2 + 1] = in_order<1>(sums[row][0], sums[row][1]);
      });
    }
    return first;
  }
};

}  // namespace npuc::kernels::simd
