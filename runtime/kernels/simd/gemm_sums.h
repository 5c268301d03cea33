#pragma once

#include <utility>

#include "runtime/kernels/simd/block.h"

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
  const std::byte* next_weights;  // As many are prefetched meanwhile.

  // What the sums start from, with strides in bytes: biases, zeros or earlier sums.
  const std::byte* start;
  int64_t start_panel_stride;
  int64_t start_row_stride;
};

// `Sums` is Floats or Ints. Sums go to [panel][kBatchRows][2] vectors.
template <class Isa, class Sums, bool InQuads = false>
class GemmSums {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;

  static constexpr bool kIsFloat = !std::is_same_v<Sums, Ints>;
  static constexpr int kVectorBytes = Isa::kVectorBytes;
  static constexpr int kMostRows = 8;  // Each takes a general register.

 public:
  static void dense(const Batch& batch, int64_t vectors, Sums* sums) {
    if constexpr (Isa::kPanelsAtOnce > 1) {
      if (vectors == 4) return dense_tiles<4>(batch, sums);
      if (vectors == 3) return dense_tiles<3>(batch, sums);
    }
    vectors == 2 ? dense_tiles<2>(batch, sums) : dense_tiles<1>(batch, sums);
  }

  // All rows have the same start.
  static void depthwise(const Batch& batch, Sums* sums) {
    depthwise_rows<1>(batch, depthwise_rows<Isa::kSums / 3>(batch, 0, sums), sums);
  }

 private:
  template <int Vectors>
  static void dense_tiles(const Batch& batch, Sums* sums) {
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

  static Sums read_vector(const std::byte* first, int vector, int64_t panel_stride) {
    return B::template read<Sums>(first + vector / 2 * panel_stride + vector % 2 * kVectorBytes);
  }

  // Does as many whole tiles as there are from that row on, and gives the next row.
  template <int Rows, int Vectors>
  [[gnu::flatten, gnu::noinline]] static int64_t dense_rows(const Batch& batch, int64_t first, Sums* results) {
    for (; first + Rows <= batch.rows; first += Rows) {
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = batch.data + batch.data_offsets[first + row]; });
      Sums sums[Rows][Vectors];
      unrolled<Rows * Vectors>([&](int i) {
        const std::byte* row = batch.start + (first + i / Vectors) * batch.start_row_stride;
        sums[i / Vectors][i % Vectors] = read_vector(row, i % Vectors, batch.start_panel_stride);
      });
      const std::byte* weights = batch.weights;
      const int64_t panel_bytes = batch.panel_bytes;
      const int64_t own_vector = first / Rows % Vectors;  // Each tile prefetches one of every step.
      const intptr_t ahead = reinterpret_cast<intptr_t>(batch.next_weights) - reinterpret_cast<intptr_t>(weights) +
                             own_vector / 2 * panel_bytes + own_vector % 2 * kVectorBytes;
      const Run* run = batch.runs;
      do {
        const int64_t end = run->offset + int64_t{4} * run->steps;
        int64_t at = run->offset;
        do {
          __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(weights) + ahead), 0, 2);
          Sums w[Vectors];
          unrolled<Vectors>([&](int vector) { w[vector] = read_vector(weights, vector, panel_bytes); });
          unrolled<Rows>([&](int row) {
            const auto x = reinterpret_cast<Sums>(Isa::broadcast(data[row] + at));
            unrolled<Vectors>([&](int vector) { sums[row][vector] = multiply_add(sums[row][vector], x, w[vector]); });
          });
          weights += 2 * kVectorBytes;
          at += 4;
        } while (at != end);
      } while (++run != batch.runs_end);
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

  // To the order in which paired() leaves the columns, and back.
  template <int Half>
  static Sums as_paired(Sums first, Sums second) {
    if constexpr (kIsFloat) return Half == 0 ? first : second;
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(first, second, (I / 4 * 8 + Half * 4 + I % 4)...);
    }(std::make_integer_sequence<int, B::kLanes>{});
  }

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
    const auto start = B::template read<typename B::template Block<Sums>>(batch.start);
    const Sums low = as_paired<0>(start.low, start.high);
    const Sums high = as_paired<1>(start.low, start.high);
    for (; first + Rows <= batch.rows; first += Rows) {
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = batch.data + batch.data_offsets[first + row]; });
      Sums sums[Rows][2];
      unrolled<Rows>([&](int row) { sums[row][0] = low, sums[row][1] = high; });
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
