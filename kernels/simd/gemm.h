#pragma once

#include <utility>

#include "kernels/simd/block.h"

// A tile of a few rows and one or two vectors of columns keeps its sums in registers from the bias to the result.
// No instruction here saturates: x86's pmaddubsw is never used.
namespace npuc::kernels::simd {

template <class Isa, Arithmetic A>
class Gemms {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Ints = typename B::Ints;

  static constexpr bool kIsFloat = A == Arithmetic::kFloat || A == Arithmetic::kDepthwiseFloat;
  static constexpr bool kIsWide = A == Arithmetic::kWidePairs || A == Arithmetic::kDepthwiseWidePairs;
  static constexpr bool kIsDepthwise = A >= Arithmetic::kDepthwiseFloat;
  static constexpr int kRows = A > Arithmetic::kDepthwiseFloat ? Isa::kRows * 2 / 3 : Isa::kRows;
  static constexpr int kVectorBytes = Isa::kVectorBytes;

  using Sums = std::conditional_t<kIsFloat, Floats, Ints>;
  using Codec = typename B::template Codec<kIsFloat ? Width::kFloat : kAnyWidth>;

 public:
  static void gemm(const Gemm& gemm) {
    if constexpr (!kIsDepthwise) {
      if (gemm.columns <= B::kLanes) return tiles<1>(gemm);
    }
    tiles<2>(gemm);
  }

 private:
  // Calls visit(i) for i from 0 to Count, written out, so that arrays of vectors stay in registers.
  template <int Count, class Visit>
  static void unrolled(Visit visit) {
    [&]<int... I>(std::integer_sequence<int, I...>) { (visit(I), ...); }(std::make_integer_sequence<int, Count>{});
  }

  template <int Vectors>
  static void tiles(const Gemm& gemm) {
    const int64_t rest = gemm.rows % kRows;
    const int64_t whole = rest > kRows / 2 ? gemm.rows : gemm.rows - rest;
    if (whole > 0) rows<kRows, Vectors>(gemm, 0, whole);
    if (gemm.rows - whole > 1) rows<kRows / 2, Vectors>(gemm, whole, gemm.rows);
    if (gemm.rows - whole == 1) rows<1, Vectors>(gemm, whole, gemm.rows);
  }

  // A tile that would pass the end repeats the last row. Each tile prefetches its share of the next panel.
  template <int Rows, int Vectors>
  [[gnu::flatten, gnu::noinline]] static void rows(const Gemm& given, int64_t begin, int64_t end) {
    const Gemm gemm = given;
    const Codec codec(gemm.format);
    const int64_t tile_count = (end - begin + Rows - 1) / Rows;
    Ahead ahead{reinterpret_cast<uintptr_t>(gemm.panel) + gemm.panel_bytes,
                begin == 0 ? static_cast<uintptr_t>((2 * kVectorBytes + tile_count - 1) / tile_count) : 0};
    for (int64_t first = begin; first < end; first += Rows) {
      const auto row_of = [&](int row) { return B::smaller(first + row, end - 1); };
      const std::byte* data[Rows];
      unrolled<Rows>([&](int row) { data[row] = gemm.data + gemm.data_offsets[row_of(row)]; });
      Floats results[Rows][Vectors];
      tile(gemm, data, ahead, results);
      const auto store = [&](auto count) {
        unrolled<Rows>([&](int row) {
          codec.store_steps(gemm.output + gemm.output_offsets[row_of(row)], 0, count, results[row][0],
                            results[row][Vectors - 1]);
        });
      };
      Vectors == 2 && gemm.columns == B::kLength ? store(typename B::Whole{}) : store(gemm.columns);
    }
  }

  struct Ahead {
    uintptr_t address;
    uintptr_t step;
  };

  // The results are clamped floats, or steps of the output.
  template <int Rows, int Vectors>
  static void tile(const Gemm& gemm, const std::byte* (&data)[Rows], Ahead& ahead, Floats (&results)[Rows][Vectors]) {
    const auto each = [](auto visit) { unrolled<Rows * Vectors>([&](int i) { visit(i / Vectors, i % Vectors); }); };
    constexpr bool kStartsAtBias = !kIsWide && A != Arithmetic::kDepthwisePairs;
    const auto bias = [&](int vector) { return B::template read<Sums>(gemm.panel + vector * kVectorBytes); };
    Sums sums[Rows][Vectors];
    each([&](int row, int vector) { sums[row][vector] = kStartsAtBias ? bias(vector) : Sums{}; });
    WideSums totals[kIsWide ? Rows : 1][Vectors];
    if constexpr (kIsWide) {
      each([&](int row, int vector) { totals[row][vector].start(gemm.panel + vector * sizeof(WideSums)); });
    }

    const std::byte* weights = gemm.panel + kPanelWeights * B::kLength;
    for (const Run* run = gemm.runs; run != gemm.runs + gemm.run_count; ++run) {
      if constexpr (kIsDepthwise) {
        depthwise_step(*run, data, weights, sums);
      } else {
        dense_steps(*run, data, weights, ahead, sums);
      }
      if constexpr (A == Arithmetic::kWidePairs) {
        if (run->flush == 0) continue;
        each([&](int row, int vector) {
          totals[row][vector].add(std::exchange(sums[row][vector], Ints{}), run->flush);
        });
      }
    }
    if constexpr (kIsDepthwise && !kIsFloat) unrolled<Rows>([&](int row) { put_in_order(sums[row][0], sums[row][1]); });

    each([&](int row, int vector) {
      const Sums sum = sums[row][vector];
      const std::byte* multiplier = gemm.panel + kPanelMultipliers * B::kLength + vector * kVectorBytes;
      if constexpr (kIsFloat) {
        results[row][vector] = B::smaller(B::splat(gemm.format.most), B::larger(B::splat(gemm.format.least), sum));
      } else if constexpr (kIsWide) {
        if constexpr (kIsDepthwise) totals[row][vector].add(sum, 1);
        results[row][vector] = totals[row][vector].rounded() * B::template read<Floats>(multiplier);
      } else {
        const Ints total = kStartsAtBias ? sum : wrapping_sum(sum, bias(vector));
        results[row][vector] = __builtin_convertvector(total, Floats) * B::template read<Floats>(multiplier);
      }
    });
  }

  static Sums multiply_add(Sums sum, Sums data, Sums weights) {
    if constexpr (kIsFloat) {
      return Isa::multiply_add(data, weights, sum);
    } else if constexpr (A == Arithmetic::kQuads) {
      return Isa::dot_quads(sum, data, weights);
    } else {
      return Isa::dot_pairs(sum, data, weights);
    }
  }

  template <int Rows, int Vectors>
  static void dense_steps(const Run& run, const std::byte* (&data)[Rows], const std::byte*& weights, Ahead& ahead,
                          Sums (&sums)[Rows][Vectors]) {
    const int64_t end = run.offset + int64_t{4} * run.steps;
    int64_t at = run.offset;
    do {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      ahead.address += ahead.step;
      Sums w[Vectors];
      unrolled<Vectors>([&](int vector) { w[vector] = B::template read<Sums>(weights + vector * kVectorBytes); });
      unrolled<Rows>([&](int row) {
        const auto x = reinterpret_cast<Sums>(Isa::broadcast(data[row] + at));
        unrolled<Vectors>([&](int vector) { sums[row][vector] = multiply_add(sums[row][vector], x, w[vector]); });
      });
      weights += 2 * kVectorBytes;
      at += 4;
    } while (at != end);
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
  static void put_in_order(Ints& first, Ints& second) {
    [&]<int... I>(std::integer_sequence<int, I...>) {
      constexpr auto kPlace = [](int column) { return column / 8 * 4 + column % 4 + column / 4 % 2 * B::kLanes; };
      const Ints low = __builtin_shufflevector(first, second, kPlace(I)...);
      second = __builtin_shufflevector(first, second, kPlace(B::kLanes + I)...);
      first = low;
    }(std::make_integer_sequence<int, B::kLanes>{});
  }

  template <int Rows>
  static void depthwise_step(const Run& run, const std::byte* (&data)[Rows], const std::byte*& weights,
                             Sums (&sums)[Rows][2]) {
    const auto load = [](const std::byte* first, const std::byte* second) {
      const auto a = B::template read<Sums>(first);
      const auto b = B::template read<Sums>(second);
      if constexpr (kIsFloat) {
        return typename B::template Block<Sums>{a, b};
      } else {
        return typename B::template Block<Sums>{paired<0>(a, b), paired<1>(a, b)};
      }
    };
    const int64_t second_offset = kIsFloat ? int64_t{run.offset} + kVectorBytes : run.second_offset;
    const auto w = load(weights, weights + kVectorBytes);
    unrolled<Rows>([&](int row) {
      const auto x = load(data[row] + run.offset, data[row] + second_offset);
      sums[row][0] = multiply_add(sums[row][0], x.low, w.low);
      sums[row][1] = multiply_add(sums[row][1], x.high, w.high);
    });
    weights += 2 * kVectorBytes;
  }

  static Ints wrapping_sum(Ints a, Ints b) {
    using Unsigned = Vector<uint32_t, kVectorBytes>;
    return reinterpret_cast<Ints>(reinterpret_cast<Unsigned>(a) + reinterpret_cast<Unsigned>(b));
  }

  // Integers below 2^53, and so exact.
  struct WideSums {
    using Doubles = Vector<double, kVectorBytes>;

    void start(const std::byte* biases) {
      low = B::template read<Doubles>(biases);
      high = B::template read<Doubles>(biases + kVectorBytes);
    }

    void add(Ints sums, double factor) {
      low += Isa::template to_doubles<0>(sums) * factor;
      high += Isa::template to_doubles<1>(sums) * factor;
    }

    Floats rounded() const { return Isa::to_floats(low, high); }

    Doubles low;
    Doubles high;
  };
};

template <class Isa>
consteval GemmTable integer_gemms_for() {
  using enum Arithmetic;
  GemmTable table{};
  table[static_cast<size_t>(kPairs)] = Gemms<Isa, kPairs>::gemm;
  table[static_cast<size_t>(kWidePairs)] = Gemms<Isa, kWidePairs>::gemm;
  table[static_cast<size_t>(kDepthwisePairs)] = Gemms<Isa, kDepthwisePairs>::gemm;
  table[static_cast<size_t>(kDepthwiseWidePairs)] = Gemms<Isa, kDepthwiseWidePairs>::gemm;
  if constexpr (requires { &Isa::dot_quads; }) table[static_cast<size_t>(kQuads)] = Gemms<Isa, kQuads>::gemm;
  return table;
}

}  // namespace npuc::kernels::simd
