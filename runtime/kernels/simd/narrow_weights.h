#pragma once

#include "runtime/kernels/simd/gemm_sums.h"

// A product of few rows waits for its weights to come from memory, so its panels hold them in 8 or 4 bits, and they
// become int16 only on the way to the multiplier.
namespace npuc::kernels::simd {

template <class Isa>
class NarrowWeights {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;
  using Block = typename B::template Block<Ints>;
  using Shorts = Vector<int16_t, Isa::kVectorBytes>;
  using Unsigned = Vector<uint16_t, Isa::kVectorBytes>;

  static constexpr int64_t kVectorBytes = Isa::kVectorBytes;

 public:
  static int64_t bytes_of(const Gemm& gemm, int64_t steps) {
    if (gemm.storage == WeightStorage::kBytes) return steps * kVectorBytes;
    return steps * kVectorBytes / 2 + steps / gemm.chunk_steps * B::kLength;
  }

  // Writes some steps of one panel in the whole form.
  [[gnu::flatten, gnu::noinline]] static void widen(const Gemm& gemm, const std::byte* weights, int64_t steps,
                                                    Block* whole) {
    for_each_step(gemm.storage, gemm.chunk_steps, weights, steps,
                  [&](int /*parity*/, Block w) { whole->low = w.low, whole++->high = w.high; });
  }

  // One row by one panel. Memory is fastest when it is read as one stream.
  [[gnu::flatten, gnu::noinline]] static void one_row(const Gemm& gemm, const Batch& batch, Ints* results) {
    Block sums[2] = {B::template read<Block>(batch.start), {}};  // Two, so that a step need not wait for the last.
    const std::byte* weights = batch.weights;
    for (const Run* run = batch.runs; run != batch.runs_end; ++run) {
      const std::byte* data = batch.data + batch.data_offsets[0] + run->offset;
      weights = for_each_step(gemm.storage, gemm.chunk_steps, weights, run->steps, [&](int parity, Block w) {
        const Ints x = Isa::broadcast(data);
        sums[parity] = {Isa::dot_pairs(sums[parity].low, x, w.low), Isa::dot_pairs(sums[parity].high, x, w.high)};
        data += 4;
      });
    }
    using Wrapping = Vector<uint32_t, kVectorBytes>;
    const auto add = [](Ints a, Ints b) {
      return reinterpret_cast<Ints>(reinterpret_cast<Wrapping>(a) + reinterpret_cast<Wrapping>(b));
    };
    results[0] = add(sums[0].low, sums[1].low);
    results[1] = add(sums[0].high, sums[1].high);
  }

 private:
  template <int Bits, int Index>
  static Shorts field(Unsigned packed) {
    return reinterpret_cast<Shorts>(packed << (16 - Bits * (Index + 1))) >> (16 - Bits);
  }

  static Unsigned next_vector(const std::byte*& weights) {
    constexpr intptr_t kAhead = 4096;
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(weights) + kAhead));
    weights += kVectorBytes;
    return B::template read<Unsigned>(weights - kVectorBytes);
  }

  // Calls visit(0 or 1, a step's weights), and gives the weights that follow.
  template <class Visit>
  static const std::byte* for_each_step(WeightStorage storage, int64_t chunk_steps, const std::byte* weights,
                                        int64_t steps, Visit visit) {
    const auto block = [](Shorts low, Shorts high) {
      return Block{reinterpret_cast<Ints>(low), reinterpret_cast<Ints>(high)};
    };
    if (storage == WeightStorage::kBytes) {
      const auto step = [&](int parity) {
        const Unsigned packed = next_vector(weights);
        visit(parity, block(field<8, 0>(packed), field<8, 1>(packed)));
      };
      for (; steps >= 2; steps -= 2) step(0), step(1);
      if (steps > 0) step(0);
      return weights;
    }
    for (; steps > 0; steps -= chunk_steps) {
      const auto twice = [](Ints x) { return reinterpret_cast<Shorts>(x | x << 16); };
      const Shorts low = twice(Isa::load_bytes(weights));
      const Shorts high = twice(Isa::load_bytes(weights + B::kLanes));
      weights += B::kLength;
      for (int64_t step = 0; step < chunk_steps; step += 2) {
        const Unsigned packed = next_vector(weights);
        visit(0, block(field<4, 0>(packed) * low, field<4, 1>(packed) * high));
        visit(1, block(field<4, 2>(packed) * low, field<4, 3>(packed) * high));
      }
    }
    return weights;
  }
};

}  // namespace npuc::kernels::simd
