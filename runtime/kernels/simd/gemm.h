#pragma once

#include "runtime/kernels/simd/gemm_results.h"
#include "runtime/kernels/simd/narrow_weights.h"

// A Gemm takes a stripe of one or two panels at a time, and its rows in batches: first their sums, then their results.
namespace npuc::kernels::simd {

constexpr bool is_depthwise(Arithmetic a) { return a >= Arithmetic::kDepthwiseFloat; }

// The dense arithmetic of the same steps.
constexpr Arithmetic steps_of(Arithmetic a) {
  return static_cast<Arithmetic>(static_cast<size_t>(a) % static_cast<size_t>(Arithmetic::kDepthwiseFloat));
}

template <class Isa, Arithmetic A>
class Gemms {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;
  using Doubles = Vector<double, Isa::kVectorBytes>;
  using Results = GemmResults<Isa>;
  using Narrow = NarrowWeights<Isa>;

  static constexpr int kVectorBytes = Isa::kVectorBytes;
  static constexpr bool kIsDepthwise = is_depthwise(A);
  static constexpr bool kIsFloat = steps_of(A) == Arithmetic::kFloat;
  static constexpr bool kIsWide = steps_of(A) == Arithmetic::kWidePairs;
  static constexpr bool kMayBeNarrow = A == Arithmetic::kPairs || A == Arithmetic::kWidePairs;

 public:
  using Sums = std::conditional_t<kIsFloat, typename B::Floats, Ints>;
  using Loops = GemmSums<Isa, Sums, steps_of(A) == Arithmetic::kQuads>;

  static constexpr bool kMayStoreDirectly = Loops::kCanStoreDirectly && !kIsWide;
  static constexpr int64_t kPanels = kIsDepthwise ? 1 : Isa::kPanelsAtOnce;
  static constexpr int64_t kPanelSums = 2 * kBatchRows;
  static constexpr int64_t kTileRows = kIsDepthwise ? kDepthwiseRows<Isa> : Isa::kSums / (2 * kPanels);

  static void multiply(const Gemm& gemm) {
    const bool is_one_stream = kMayBeNarrow && gemm.storage != WeightStorage::kWhole && gemm.rows == 1;
    const int64_t width = (is_one_stream ? 1 : kPanels) * B::kLength;
    const Epilogue& epilogue = *gemm.epilogue;
    const bool may_be_direct = kMayStoreDirectly && !is_one_stream && gemm.run_count > 0 &&
                               (kIsFloat ? epilogue.activation.kind == Map::Kind::kConvert : epilogue.has_plain_bytes);
    Batch batch{.panel_bytes = gemm.panel_bytes, .next_panel_bytes = gemm.panel_bytes};
    for (int64_t column = 0; column < gemm.columns; column += width) {
      const std::byte* panel = gemm.panels + column / B::kLength * gemm.panel_bytes;
      const std::byte* head = gemm.heads + column / B::kLength * gemm.head_bytes;
      const std::byte* next_stripe = column + width < gemm.columns ? panel + kPanels * gemm.panel_bytes : gemm.panels;
      batch.data = gemm.data + (kIsDepthwise ? 4 * column : 0);
      const int64_t columns = B::smaller(gemm.columns - column, width);
      // Without masks a tile stores whole vectors. A depthwise one always has two.
      const bool is_direct = may_be_direct && (Isa::kHasMasks || columns % B::kLanes == 0) &&
                             (!kIsDepthwise || columns > B::kLanes || (Isa::kHasMasks && !kIsFloat));
      // Without sums in memory, nothing limits a batch.
      const bool is_one_block = kIsDepthwise || (gemm.run_count == 1 && gemm.storage == WeightStorage::kWhole);
      const int64_t batch_rows = is_direct && is_one_block && !kIsFloat && !epilogue.adds ? 4 * kBatchRows : kBatchRows;
      for (int64_t row = 0; row < gemm.rows; row += batch.rows) {
        // A last batch of a row or two would wait for its weights, so the one before leaves it some.
        const int64_t left = gemm.rows - row;
        const int64_t rows = left > batch_rows && left < batch_rows + 4 ? batch_rows / 2 : B::smaller(left, batch_rows);
        const Part stripe{head, gemm.output_offsets + row, rows, column, columns};
        batch.data_offsets = gemm.data_offsets + row;
        batch.rows = stripe.rows;
        batch.weights = panel;
        batch.has_warm_weights = row > 0 && gemm.rows > 3 * kBatchRows;
        batch.start = head;
        batch.start_panel_stride = gemm.head_bytes;
        if constexpr (A == Arithmetic::kFloat) {
          batch.wanted_offsets = stripe.output_offsets;
        } else if (!is_direct || epilogue.adds) {
          Results::prefetch(gemm, stripe);
        }
        if constexpr (kIsWide) {
          wide_batch(gemm, stripe, next_stripe, batch);
        } else {
          plain_batch(gemm, stripe, next_stripe, gemm.row_terms != nullptr ? gemm.row_terms + row : nullptr, is_direct,
                      batch);
        }
      }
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
  // before the next, so that they read those weights from the first cache. `following` is read after the Gemm's last
  // run.
  static void sum(const Gemm& gemm, const Part& stripe, const Run* run, const Run* end, const std::byte* following,
                  Batch& batch, Sums* sums, const DirectTarget* target = nullptr) {
    batch.start_row_stride = 0;
    if (run == end) {
      for_each_panel(gemm, stripe, [&](const Part& /*part*/, int64_t at) {
        const std::byte* start = batch.start + at / kPanelSums * batch.start_panel_stride;
        for (int64_t row = 0; row < stripe.rows; ++row) std::memcpy(sums + at + 2 * row, start, 2 * sizeof(Sums));
      });
    }
    const bool is_narrow = kMayBeNarrow && gemm.storage != WeightStorage::kWhole;
    const bool takes_all = kIsDepthwise || (is_narrow && gemm.rows == 1);
    // Weights that are in the second cache come fast enough from there, and the sums then stay in registers for longer.
    const int64_t longest = batch.has_warm_weights && !is_narrow ? 4 * kLongestRun : kLongestRun;
    while (run != end) {
      int64_t steps = 0;
      batch.runs = run;
      for (; run != end && (takes_all || steps + run->steps <= longest); ++run) steps += run->steps;
      batch.runs_end = run;
      const std::byte* const after =
          batch.weights + (is_narrow ? Narrow::bytes_of(gemm, steps) : steps * 2 * kVectorBytes);
      batch.next_weights = run == gemm.runs + gemm.run_count ? following : after;
      batch.target = run == end ? target : nullptr;
      const bool adds_rows = gemm.epilogue->adds && !gemm.epilogue->addend_repeats;
      const bool wants = batch.wanted_offsets != nullptr && run == end;
      batch.wanted = wants ? (adds_rows ? gemm.addend : gemm.output) + 4 * stripe.first_column : nullptr;
      const int64_t vectors = (stripe.columns + B::kLanes - 1) / B::kLanes;
      if constexpr (kIsDepthwise) {
        Loops::depthwise(batch, sums);
      } else if (!is_narrow) {
        Loops::dense(batch, vectors, sums);
      } else if constexpr (kMayBeNarrow) {
        gemm.rows == 1 ? Narrow::one_row(gemm, batch, sums) : sum_widened(gemm, batch, steps, vectors, sums);
      }
      batch.weights = after;
      batch.start = reinterpret_cast<const std::byte*>(sums);
      batch.start_panel_stride = kPanelSums * kVectorBytes;
      batch.start_row_stride = 2 * kVectorBytes;
    }
  }

 private:
  static void plain_batch(const Gemm& gemm, const Part& stripe, const std::byte* next_stripe, const int32_t* row_terms,
                          bool is_direct, Batch& batch) {
    const int64_t start = stripe.first_column * (kIsFloat ? 4 : 1);
    const DirectTarget target{gemm.epilogue,
                              gemm.output + start,
                              gemm.epilogue->adds ? gemm.addend + start : nullptr,
                              stripe.output_offsets,
                              stripe.head + kHeadMultipliers * B::kLength,
                              gemm.head_bytes,
                              stripe.columns,
                              row_terms};
    Sums sums[kPanels * kPanelSums];
    sum(gemm, stripe, gemm.runs, gemm.runs + gemm.run_count, next_stripe, batch, sums, is_direct ? &target : nullptr);
    if (is_direct) {
      if constexpr (!kIsFloat) {
        if (gemm.epilogue->adds) Results::add_in_place(gemm, stripe);
      }
      return;
    }
    for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) {
      if constexpr (A == Arithmetic::kQuads) {
        if (row_terms != nullptr) add_row_terms(row_terms, part.rows, sums + at);
      }
      Results::finish(gemm, part, sums + at);
    });
  }

  static void sum_widened(const Gemm& gemm, Batch batch, int64_t steps, int64_t vectors, Sums* sums) {
    typename B::template Block<Ints> whole[kPanels][kLongestRun];
    for (int64_t panel = 0; 2 * panel < vectors; ++panel) {
      Narrow::widen(gemm, batch.weights + panel * gemm.panel_bytes, steps, whole[panel]);
    }
    batch.weights = reinterpret_cast<const std::byte*>(whole);
    batch.panel_bytes = sizeof(whole[0]);
    Loops::dense(batch, vectors, sums);
  }

  static void add_row_terms(const int32_t* terms, int64_t rows, Sums* sums) {
    using Wrapping = Vector<uint32_t, kVectorBytes>;
    for (int64_t i = 0; i < 2 * rows; ++i) {
      sums[i] = reinterpret_cast<Ints>(reinterpret_cast<Wrapping>(sums[i]) + static_cast<uint32_t>(terms[i / 2]));
    }
  }

  // Sums the runs up to each flush, and adds them to doubles.
  static void wide_batch(const Gemm& gemm, const Part& stripe, const std::byte* next_stripe, Batch& batch) {
    static constexpr Ints kZeros[2] = {};
    Ints sums[kPanels * kPanelSums];
    Doubles totals[2 * kPanels * kPanelSums];
    const Run* const end = gemm.runs + gemm.run_count;
    const Run* run = gemm.runs;
    do {
      const Run* const first = run;
      double factor = 0;
      while (run != end && factor == 0) factor = run++->flush;
      batch.start = reinterpret_cast<const std::byte*>(kZeros);
      batch.start_panel_stride = 0;
      sum(gemm, stripe, first, run, next_stripe, batch, sums);
      for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) {
        flush(part, sums + at, factor, first == gemm.runs, totals + 2 * at);
      });
    } while (run != end);
    for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) { Results::finish(gemm, part, totals + 2 * at); });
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
};

}  // namespace npuc::kernels::simd
