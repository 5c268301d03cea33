#pragma once

#include <utility>

#include "runtime/kernels/simd/block.h"

// The innermost loops of a Gemm. A tile of a few rows and vectors of columns keeps its sums in registers from the first
// step to the last. Each loop is a function that does nothing else, or compilers shuffle the sums between registers.
//
// No instruction here saturates: x86's pmaddubsw is never used.
namespace npuc::kernels::simd {

template <class Isa>
inline constexpr int kDepthwiseRows = Isa::kSums > 12 ? 8 : 4;

// Where a stripe's sums go straight from registers: as plain bytes, or as floats that need no activation.
struct DirectTarget {
  const Epilogue* epilogue;
  std::byte* output;  // At the stripe's first column.
  const std::byte* addend;
  const int64_t* offsets;
  const std::byte* multipliers;
  int64_t head_bytes;
  int64_t columns;
  const int32_t* row_terms;
};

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
  int64_t next_panel_bytes;
  bool has_warm_weights;  // An earlier batch has read them, and there are many.

  // What the sums start from, with strides in bytes: biases, zeros or earlier sums.
  const std::byte* start;
  int64_t start_panel_stride;
  int64_t start_row_stride;

  const DirectTarget* target;  // If it is null, the sums go to memory.

  // Of floats: each tile asks for its rows of this tensor, which it will write or add, as it starts. It may be null.
  const std::byte* wanted;
  const int64_t* wanted_offsets;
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
  static constexpr bool kCanStoreDirectly = requires { &Isa::round_to_bytes; };

  static void dense(const Batch& batch, int64_t vectors, Sums* sums) {
    if constexpr (Isa::kPanelsAtOnce > 1) {
      if (vectors == 4) return dense_tiles<4>(batch, sums);
      if (vectors == 3) return dense_tiles<3>(batch, sums);
    }
    vectors == 2 ? dense_tiles<2>(batch, sums) : dense_tiles<1>(batch, sums);
  }

  // All rows have the same start, and there is a run.
  static void depthwise(const Batch& batch, Sums* sums) {
    const int64_t row = depthwise_rows<kDepthwiseRows<Isa>>(batch, 0, sums);
    if (row < batch.rows) depthwise_rows<1>(batch, row, sums);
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
      if (kIsFloat && batch.wanted != nullptr) {
        constexpr int kLines = (Vectors * kVectorBytes + 63) / 64;
        unrolled<Rows * kLines>([&](int i) __attribute__((always_inline)) {
          __builtin_prefetch(batch.wanted + batch.wanted_offsets[first + i / kLines] + i % kLines * 64, 0, 2);
          asm volatile("");  // Or GCC drops a function that only prefetches.
        });
      }
      Sums sums[Rows][Vectors];
      unrolled<Rows * Vectors>([&](int i) {
        const std::byte* row = batch.start + (first + i / Vectors) * batch.start_row_stride;
        sums[i / Vectors][i % Vectors] = read_vector(row, i % Vectors, batch.start_panel_stride);
      });
      const std::byte* weights = batch.weights;
      const int64_t panel_bytes = batch.panel_bytes;
      const int64_t own_vector = first / Rows % Vectors;  // Each tile prefetches one of every step.
      const intptr_t ahead = reinterpret_cast<intptr_t>(batch.next_weights) - reinterpret_cast<intptr_t>(weights) +
                             own_vector / 2 * batch.next_panel_bytes + own_vector % 2 * kVectorBytes;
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
      store(batch, first, sums, results);
    }
    return first;
  }

  template <int Rows>
  [[gnu::flatten, gnu::noinline]] static int64_t depthwise_rows(const Batch& batch, int64_t first, Sums* results) {
    const auto start = B::template read<typename B::template Block<Sums>>(batch.start);
    for (; first + Rows <= batch.rows; first += Rows) {
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = batch.data + batch.data_offsets[first + row]; });
      // Or GCC keeps the offsets, and adds the base again in every step.
      unrolled<Rows>([&](int row) { asm("" : "+r"(data[row])); });
      Sums sums[Rows][2];
      unrolled<Rows>([&](int row) { sums[row][0] = start.low, sums[row][1] = start.high; });
      const std::byte* weights = batch.weights;
      const Run* run = batch.runs;
      do {
        const int64_t offset = run->offset;
        const auto w = B::template read<typename B::template Block<Sums>>(weights);
        unrolled<Rows>([&](int row) {
          const auto x = B::template read<typename B::template Block<Sums>>(data[row] + offset);
          sums[row][0] = multiply_add(sums[row][0], x.low, w.low);
          sums[row][1] = multiply_add(sums[row][1], x.high, w.high);
        });
        weights += 2 * kVectorBytes;
      } while (++run != batch.runs_end);
      store(batch, first, sums, results);
    }
    return first;
  }

  template <int Rows, int Vectors>
  static void store(const Batch& batch, int64_t first, Sums (&sums)[Rows][Vectors], Sums* results) {
    if constexpr (kCanStoreDirectly && kIsFloat) {
      if (batch.target != nullptr) return store_floats(*batch.target, first, sums);
    } else if constexpr (kCanStoreDirectly) {
      if (batch.target != nullptr) return store_bytes(*batch.target, first, sums);
    }
    unrolled<Rows * Vectors>([&](int i) {
      const int row = i / Vectors;
      const int vector = i % Vectors;
      results[(vector / 2 * kBatchRows + first + row) * 2 + vector % 2] = sums[row][vector];
    });
  }

  template <int Rows, int Vectors>
  static void store_floats(const DirectTarget& target, int64_t first, Sums (&sums)[Rows][Vectors]) {
    const Epilogue& epilogue = *target.epilogue;
    const int64_t* const offsets = target.offsets + first;
    const int64_t last_bytes = 4 * target.columns - (Vectors - 1) * kVectorBytes;
    const auto clamp = [&](const Format& format) {
      if (format.least == -math::kInfinity && format.most == math::kInfinity) return;
      unrolled<Rows * Vectors>([&, least = B::splat(format.least), most = B::splat(format.most)](int i) {
        Sums& sum = sums[i / Vectors][i % Vectors];
        sum = B::smaller(most, B::larger(least, sum));
      });
    };
    clamp(epilogue.product);
    if (epilogue.adds) {
      const int64_t mask = epilogue.addend_repeats ? 0 : -1;
      unrolled<Rows * Vectors>([&](int i) {
        const std::byte* from = target.addend + (offsets[i / Vectors] & mask) + i % Vectors * kVectorBytes;
        if constexpr (Isa::kHasMasks) {
          if (i % Vectors == Vectors - 1)
            return void(sums[i / Vectors][i % Vectors] += Isa::load_floats(from, last_bytes / 4));
        }
        sums[i / Vectors][i % Vectors] += B::template read<Sums>(from);
      });
      clamp(epilogue.sum);
    }
    std::byte* const output = target.output;
    unrolled<Rows>([&](int row) {
      std::byte* const to = output + offsets[row];
      unrolled<Vectors>([&](int vector) {
        if constexpr (Isa::kHasMasks) {
          if (vector == Vectors - 1)
            return Isa::store_floats(to + vector * kVectorBytes, sums[row][vector], last_bytes / 4);
        }
        B::write(to + vector * kVectorBytes, sums[row][vector]);
      });
    });
  }

  // Four vectors of sums make one of bytes: those of one row, or of two or four.
  template <int Rows, int Vectors>
  static void store_bytes(const DirectTarget& target, int64_t first, Sums (&sums)[Rows][Vectors]) {
    using Floats = typename B::Floats;
    using Wrapping = Vector<uint32_t, kVectorBytes>;
    constexpr int kTogether = Vectors > 2 ? 1 : 4 / Vectors;
    constexpr int kRowBytes = Vectors * B::kLanes;
    if (InQuads && target.row_terms != nullptr) {
      unrolled<Rows * Vectors>([&](int i) {
        Sums& sum = sums[i / Vectors][i % Vectors];
        sum = reinterpret_cast<Sums>(reinterpret_cast<Wrapping>(sum) +
                                     static_cast<uint32_t>(target.row_terms[first + i / Vectors]));
      });
    }
    const Ints zeros = B::splat(static_cast<int32_t>(target.epilogue->product.zero * 0x10001U));
    const int64_t columns = target.columns;
    std::byte* const output = target.output;
    const int64_t* const offsets = target.offsets + first;
    Floats multipliers[Vectors];
    unrolled<Vectors>([&](int i) {
      multipliers[i] = reinterpret_cast<Floats>(read_vector(target.multipliers, i, target.head_bytes));
    });
    unrolled<(Rows + kTogether - 1) / kTogether>([&](int group) {
      const auto steps = [&](int i) {
        const int row = B::smaller(group * kTogether + i / (4 / kTogether), Rows - 1);
        const int vector = B::smaller(i % (4 / kTogether), Vectors - 1);
        return __builtin_convertvector(sums[row][vector], Floats) * multipliers[vector];
      };
      const Ints bytes = Isa::round_to_bytes(steps(0), steps(1), steps(2), steps(3), zeros);
      [&]<int... I>(std::integer_sequence<int, I...>) {
        ((group * kTogether + I < Rows
              ? write_row<I * kRowBytes, kRowBytes>(output + offsets[group * kTogether + I], bytes, columns)
              : void()),
         ...);
      }(std::make_integer_sequence<int, kTogether>{});
    });
  }

  template <int First, int Most>
  static void write_row(std::byte* to, Ints bytes, int64_t count) {
    const auto from_first = [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(bytes, bytes, ((First / 4 + I) % B::kLanes)...);
    };
    if constexpr (Most == B::kLanes * 3) {
      B::write_few(to, bytes, count);
    } else if (count == Most) {
      B::write(to, from_first(std::make_integer_sequence<int, Most / 4>{}));
    } else if constexpr (Isa::kHasMasks) {
      Isa::template store_within<Most>(to, from_first(std::make_integer_sequence<int, B::kLanes>{}), count);
    }
  }
};

}  // namespace npuc::kernels::simd
