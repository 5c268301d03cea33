#pragma once

#include "runtime/kernels/simd/gemm_sums.h"

// A Gemm takes a stripe of one or two panels at a time, and its rows in batches: first their sums, then their results.
namespace npuc::kernels::simd {

template <class Isa>
class Gemms {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Ints = typename B::Ints;
  using Doubles = Vector<double, Isa::kVectorBytes>;

  static constexpr int kVectorBytes = Isa::kVectorBytes;
  static constexpr int64_t kPanelSums = 2 * kBatchRows;

  static constexpr bool is_float(Arithmetic a) { return a == Arithmetic::kFloat || a == Arithmetic::kDepthwiseFloat; }
  static constexpr bool is_depthwise(Arithmetic a) { return a >= Arithmetic::kDepthwiseFloat; }

 public:
  template <Arithmetic A>
  static void gemm(const Gemm& gemm) {
    constexpr int64_t kPanels = is_depthwise(A) ? 1 : Isa::kPanelsAtOnce;
    Batch batch{.panel_bytes = gemm.panel_bytes};
    for (int64_t column = 0; column < gemm.columns; column += kPanels * B::kLength) {
      const std::byte* panel = gemm.panels + column / B::kLength * gemm.panel_bytes;
      const std::byte* head = gemm.heads + column / B::kLength * gemm.head_bytes;
      batch.data = gemm.data + (is_depthwise(A) ? column * (is_float(A) ? 4 : 2) : 0);
      for (int64_t row = 0; row < gemm.rows; row += kBatchRows) {
        const Part stripe{head,   panel,
                          row,    B::smaller(gemm.rows - row, kBatchRows),
                          column, B::smaller(gemm.columns - column, kPanels * B::kLength)};
        batch.data_offsets = gemm.data_offsets + row;
        batch.rows = stripe.rows;
        batch.weights = panel;
        prefetch_results(gemm, stripe);
        if constexpr (A == Arithmetic::kWidePairs || A == Arithmetic::kDepthwiseWidePairs) {
          wide_batch<A>(gemm, stripe, batch);
        } else {
          std::conditional_t<is_float(A), Floats, Ints> sums[kPanels * kPanelSums];
          batch.start = head;
          batch.start_panel_stride = gemm.head_bytes;
          sum<A>(gemm, stripe, gemm.runs, gemm.runs + gemm.run_count, batch, sums);
          for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) { finish(gemm, part, sums + at); });
        }
      }
    }
  }

 private:
  // A batch's results in a stripe, or in one panel of it.
  struct Part {
    const std::byte* head;
    const std::byte* panel;  // The stripe's first.
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  // So that their lines arrive while the sums are taken.
  [[gnu::always_inline]] static void prefetch_results(const Gemm& gemm, const Part& stripe) {
    constexpr int64_t kLine = 64;
    const int64_t size = gemm.format.width == Width::kFloat ? 4 : static_cast<int64_t>(gemm.format.width);
    const int64_t* offsets = gemm.output_offsets + stripe.first_row;
    for (int64_t at = stripe.first_column * size; at < (stripe.first_column + stripe.columns) * size; at += kLine) {
      for (int64_t row = 0; row < stripe.rows; ++row) __builtin_prefetch(gemm.output + offsets[row] + at, 0, 2);
    }
  }

  // Calls visit(part, where its sums start).
  template <class Visit>
  static void for_each_panel(const Gemm& gemm, const Part& stripe, Visit visit) {
    Part part = stripe;
    for (int64_t done = 0; done < stripe.columns; done += B::kLength, part.head += gemm.head_bytes) {
      part.first_column = stripe.first_column + done;
      part.columns = B::smaller(stripe.columns - done, int64_t{B::kLength});
      visit(part, done / B::kLength * kPanelSums);
    }
  }

  // Adds these runs to the batch's start, and moves its weights past them. It takes a block of steps for all the tiles
  // before the next, so that they read those weights from the first cache.
  template <Arithmetic A, class Sums>
  static void sum(const Gemm& gemm, const Part& stripe, const Run* run, const Run* end, Batch& batch, Sums* sums) {
    using Loops = GemmSums<Isa, Sums, A == Arithmetic::kQuads>;
    batch.start_row_stride = 0;
    if (run == end) {
      for_each_panel(gemm, stripe, [&](const Part& /*part*/, int64_t at) {
        const std::byte* start = batch.start + at / kPanelSums * batch.start_panel_stride;
        for (int64_t row = 0; row < stripe.rows; ++row) std::memcpy(sums + at + 2 * row, start, 2 * sizeof(Sums));
      });
    }
    while (run != end) {
      int64_t steps = 0;
      batch.runs = run;
      for (; run != end && (is_depthwise(A) || steps + run->steps <= kLongestRun); ++run) steps += run->steps;
      batch.runs_end = run;
      const std::byte* const after = batch.weights + steps * 2 * kVectorBytes;
      if constexpr (is_depthwise(A)) {
        Loops::depthwise(batch, sums);
      } else {
        const bool is_last = run == gemm.runs + gemm.run_count;
        const bool has_next = stripe.first_column + stripe.columns < gemm.columns;
        batch.next_weights = is_last ? stripe.panel + (has_next ? Isa::kPanelsAtOnce * gemm.panel_bytes : 0) : after;
        Loops::dense(batch, (stripe.columns + B::kLanes - 1) / B::kLanes, sums);
      }
      batch.weights = after;
      batch.start = reinterpret_cast<const std::byte*>(sums);
      batch.start_panel_stride = kPanelSums * kVectorBytes;
      batch.start_row_stride = 2 * kVectorBytes;
    }
  }

  // Sums the runs up to each flush, and adds them to doubles.
  template <Arithmetic A>
  static void wide_batch(const Gemm& gemm, const Part& stripe, Batch& batch) {
    static constexpr Ints kZeros[2] = {};
    Ints sums[Isa::kPanelsAtOnce * kPanelSums];
    Doubles totals[2 * Isa::kPanelsAtOnce * kPanelSums];
    const Run* const end = gemm.runs + gemm.run_count;
    const Run* run = gemm.runs;
    do {
      const Run* const first = run;
      double factor = 0;
      while (run != end && factor == 0) factor = run++->flush;
      batch.start = reinterpret_cast<const std::byte*>(kZeros);
      batch.start_panel_stride = 0;
      sum<A>(gemm, stripe, first, run, batch, sums);
      for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) {
        flush(part, sums + at, factor, first == gemm.runs, totals + 2 * at);
      });
    } while (run != end);
    for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) { finish(gemm, part, totals + 2 * at); });
  }

  // The totals start at the biases. They are integers below 2^53, and so exact.
  [[gnu::noinline]] static void flush(const Part& part, const Ints* sums, double factor, bool is_first,
                                      Doubles* totals) {
    const Doubles factors = factor - Doubles{};
    const int64_t stride = is_first ? 0 : 4 * kVectorBytes;
    const int64_t rows = part.rows;
    for (int64_t vector = 0; vector * B::kLanes < part.columns; ++vector) {
      const std::byte* from = (is_first ? part.head : reinterpret_cast<std::byte*>(totals)) + 2 * vector * kVectorBytes;
      for (int64_t row = 0; row < rows; ++row, from += stride) {
        const auto* sum = reinterpret_cast<const std::byte*>(&sums[2 * row + vector]);
        unrolled<2>([&](int half) {
          totals[4 * row + 2 * vector + half] =
              Isa::multiply_add(Isa::load_as_doubles(sum + half * kVectorBytes / 2), factors,
                                B::template read<Doubles>(from + half * kVectorBytes));
        });
      }
    }
  }

  template <class Sums>
  [[gnu::flatten, gnu::noinline]] static void finish(const Gemm& gemm, const Part& part, const Sums* sums) {
    if constexpr (std::is_same_v<Sums, Floats>) {
      finish_as<Width::kFloat>(gemm, part, sums);
    } else if (gemm.format.width == Width::kByte) {
      finish_as<Width::kByte>(gemm, part, sums);
    } else {
      finish_as<Width::kShort>(gemm, part, sums);
    }
  }

  template <Width W, class Sums>
  static void finish_as(const Gemm& gemm, const Part part, const Sums* sums) {
    const typename B::template Codec<W> codec(gemm.format);
    const Floats least = B::splat(gemm.format.least);
    const Floats most = B::splat(gemm.format.most);
    const auto multipliers =
        B::template read<typename B::template Block<Floats>>(part.head + kHeadMultipliers * B::kLength);

    // A clamped float, or steps of the output.
    const auto result = [&](int64_t row, int vector) {
      const Floats multiplier = vector == 0 ? multipliers.low : multipliers.high;
      const int64_t at = 2 * row + vector;
      if constexpr (std::is_same_v<Sums, Floats>) {
        return B::smaller(most, B::larger(least, sums[at]));
      } else if constexpr (std::is_same_v<Sums, Ints>) {
        return __builtin_convertvector(sums[at], Floats) * multiplier;
      } else {
        return Isa::to_floats(sums[2 * at], sums[2 * at + 1]) * multiplier;
      }
    };
    std::byte* const output = gemm.output + part.first_column * codec.bytes();
    const int64_t* const offsets = gemm.output_offsets + part.first_row;
    const auto store = [&](auto count, int last_vector) {
      for (int64_t row = 0; row < part.rows; ++row) {
        codec.store_steps(output + offsets[row], 0, count, result(row, 0), result(row, last_vector));
      }
    };
    if (part.columns == B::kLength) return store(typename B::Whole{}, 1);
    part.columns > B::kLanes ? store(part.columns, 1) : store(part.columns, 0);
  }
};

template <class Isa, Arithmetic... All>
consteval GemmTable gemms_for() {
  GemmTable table{};
  ((table[static_cast<size_t>(All)] = Gemms<Isa>::template gemm<All>), ...);
  return table;
}

template <class Isa>
consteval GemmTable vnni_gemms_for() {
  using enum Arithmetic;
  return gemms_for<Isa, kPairs, kWidePairs, kQuads, kDepthwisePairs, kDepthwiseWidePairs>();
}

}  // namespace npuc::kernels::simd
