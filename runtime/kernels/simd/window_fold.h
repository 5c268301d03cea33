#pragma once

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels::simd {

template <class Isa>
class WindowFolds {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Ints = typename B::Ints;

 public:
  [[gnu::flatten]] static void fold_windows(const WindowFold& op, Source from, Target to, Extent extent) {
    if (op.keeps_values) {
      return op.input.width == Width::kByte ? select_rows<uint8_t>(op, from, to, extent)
                                            : select_rows<uint16_t>(op, from, to, extent);
    }
    B::with_width(op.input.width, [&](auto width) {
      op.maximum ? fold_rows<width(), true>(op, from, to, extent) : fold_rows<width(), false>(op, from, to, extent);
    });
  }

 private:
  // A float sum is taken in pieces of this length, so that its error grows slowly.
  static constexpr int64_t kPiece = 256;

  template <bool Maximum, class V>
  static V step(V total, V x) {
    if constexpr (!Maximum) {
      return total + x;
    } else if constexpr (std::is_same_v<V, Floats>) {
      return B::maximum(total, x);
    } else {
      return B::larger(total, x);
    }
  }

  template <bool Maximum, class V, class Load>
  static auto fold(const WindowFold& op, const std::byte* window, V neutral, Load load) {
    using Block = typename B::template Block<V>;
    const auto add = [](Block& total, Block x) {
      total = {step<Maximum>(total.low, x.low), step<Maximum>(total.high, x.high)};
    };
    Block total{neutral, neutral};
    for (int64_t z = 0; z < op.counts[0]; ++z) {
      for (int64_t y = 0; y < op.counts[1]; ++y) {
        const std::byte* line = window + z * op.strides[0] + y * op.strides[1];
        if constexpr (Maximum || std::is_same_v<V, Ints>) {
          for (int64_t x = 0; x < op.counts[2]; ++x) add(total, load(line + x * op.strides[2]));
        } else {
          for (int64_t begin = 0; begin < op.counts[2]; begin += kPiece) {
            Block piece{};
            const int64_t end = B::smaller(begin + kPiece, op.counts[2]);
            for (int64_t x = begin; x < end; ++x) add(piece, load(line + x * op.strides[2]));
            add(total, piece);
          }
        }
      }
    }
    return total;
  }

  // The largest stored values, without widening them.
  template <class T>
  static void select_rows(const WindowFold op, Source from, Target to, Extent extent) {
    using V = Vector<T, Isa::kVectorBytes>;
    const auto flip = static_cast<T>(op.input.flip);
    const auto largest = [&](const std::byte* window, auto load) {
      const auto load_block = [&](const std::byte* at) { return typename B::template Block<V>{load(at) ^ flip}; };
      return fold<true>(op, window, V{}, load_block).low ^ flip;
    };
    const int64_t bytes = extent.length * sizeof(T);
    const int64_t last = bytes - sizeof(V);
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      if (last < 0) {
        const V result = largest(from.data, [&](const std::byte* at) { return B::template read_few<V>(at, bytes); });
        B::write_few(to.data, result, bytes);
        continue;
      }
      for (int64_t next = 0; next < bytes; next += sizeof(V)) {
        const int64_t at = B::smaller(next, last);
        B::write(to.data + at, largest(from.data + at, B::template read<V>));
      }
    }
  }

  template <Width W, bool Maximum>
  static void fold_rows(const WindowFold op, Source from, Target to, Extent extent) {
    const typename B::template Codec<W> input(op.input);
    const typename B::template Codec<W> output(op.output);
    const auto zeros = static_cast<int32_t>(op.counts[0] * op.counts[1] * op.counts[2] * op.input.zero);
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      B::for_each(extent.length, [&](int64_t first, auto count) {
        if constexpr (W == Width::kFloat) {
          const auto total = fold<Maximum>(op, from.data, B::splat(Maximum ? -math::kInfinity : 0.0F),
                                           [&](const std::byte* at) { return input.load(at, first, count); });
          output.store(to.data, first, count, total.low * op.multiplier, total.high * op.multiplier);
        } else {
          const auto total = fold<Maximum>(op, from.data, Ints{}, [&](const std::byte* at) {
            const auto stored = input.load_stored(at, first, count);
            return decltype(stored){input.unsigned_value(stored.low), input.unsigned_value(stored.high)};
          });
          const auto real = [&](Ints largest) { return input.real(input.unsigned_value(largest)); };
          const auto steps = [&](Ints sum) { return __builtin_convertvector(sum - zeros, Floats) * op.multiplier; };
          Maximum ? output.store(to.data, first, count, real(total.low), real(total.high))
                  : output.store_steps(to.data, first, count, steps(total.low), steps(total.high));
        }
      });
    }
  }
};

}  // namespace npuc::kernels::simd
