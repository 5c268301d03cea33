#pragma once

#include "runtime/kernels/simd/block.h"

// Brings data and run-time weights into the forms that a Gemm reads.
namespace npuc::kernels::simd {

template <class Isa>
class GemmOperands {
  using B = Blocks<Isa>;
  using Ints = typename B::Ints;
  using Block = typename B::template Block<Ints>;

 public:
  [[gnu::flatten]] static void stage(const Staging& how, Source from, Target to, Extent extent) {
    if (how.to_bytes == 4) return stage_rows<uint32_t, uint32_t>({}, from, to, extent);
    if (how.to_bytes == 1) return stage_rows<uint8_t, uint8_t>(how, from, to, extent);
    how.from_bytes == 1 ? stage_rows<uint8_t, uint16_t>(how, from, to, extent)
                        : stage_rows<uint16_t, uint16_t>(how, from, to, extent);
  }

  [[gnu::flatten]] static void interleave(const Interleaving& how, Source from, Target to, Extent extent) {
    if (how.staging.to_bytes == 1) return interleave_line<Width::kByte, uint8_t>(how, from, to, extent);
    how.staging.from_bytes == 1 ? interleave_line<Width::kByte, uint16_t>(how, from, to, extent)
                                : interleave_line<Width::kShort, uint16_t>(how, from, to, extent);
  }

  [[gnu::flatten]] static void sum_rows(Source from, Extent extent, int32_t shift, int32_t factor, int32_t* terms) {
    const auto sign = static_cast<uint8_t>(shift);
    const auto signs = static_cast<uint16_t>(shift * 0x101);
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride) {
      const auto* x = reinterpret_cast<const uint8_t*>(from.data);
      Ints sums{};
      int64_t i = 0;
      for (; i + Isa::kVectorBytes <= extent.length; i += Isa::kVectorBytes) {
        const auto pairs = B::template read<Vector<uint16_t, Isa::kVectorBytes>>(x + i) ^ signs;
        sums = Isa::dot_pairs(sums, reinterpret_cast<Ints>((pairs & 255) + (pairs >> 8)), B::splat(0x10001));
      }
      for (; i + B::kLanes <= extent.length; i += B::kLanes) sums += Isa::load_bytes(x + i) ^ shift;
      int32_t sum = B::across_lanes(sums, [](Ints a, Ints b) { return a + b; });
      for (; i < extent.length; ++i) sum += x[i] ^ sign;
      terms[row] = factor * sum;
    }
  }

  static bool are_finite(const float* values, int64_t count) {
    int32_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; ++i)
      largest = B::larger(largest, B::template read<int32_t>(values + i) & 0x7FFFFFFF);
    return largest < 0x7F800000;
  }

  template <Arithmetic A>
  [[gnu::flatten]] static void pack(const Packing& how, Source from, Extent extent, std::byte* panel) {
    B::for_each(extent.length, [&](int64_t /*first*/, auto count) {
      if constexpr (A == Arithmetic::kFloat) {
        pack_rows<Width::kFloat>(how, from, extent.rows, count, panel);
      } else if constexpr (A == Arithmetic::kQuads) {
        pack_quads(how, from, extent.rows, count, panel);
      } else {
        how.format.width == Width::kByte ? pack_rows<Width::kByte>(how, from, extent.rows, count, panel)
                                         : pack_rows<Width::kShort>(how, from, extent.rows, count, panel);
      }
    });
  }

 private:
  using Unsigned = Vector<uint32_t, Isa::kVectorBytes>;

  static Ints shifted(Ints x, int bits) { return reinterpret_cast<Ints>(reinterpret_cast<Unsigned>(x) << bits); }

  // Each pixel is shifted in from the right, so that every entry takes one load.
  template <Width W, class Part>
  static void interleave_line(const Interleaving how, Source from, Target to, Extent extent) {
    using Parts = Vector<Part, Isa::kVectorBytes>;
    constexpr int64_t kParts = 4 / sizeof(Part);
    const typename B::template Codec<W> codec({});
    const auto flip = static_cast<Part>(how.staging.flip);
    const auto shift = static_cast<Part>(how.staging.shift);
    const auto staged = [&](Ints x) {
      const auto parts = reinterpret_cast<Parts>(x);
      return sizeof(Part) == 1 ? parts ^ static_cast<Part>(flip ^ shift) : (parts ^ flip) - shift;
    };
    const Ints zero = B::splat(how.stored_zero);
    B::for_each(extent.length, [&](int64_t channel, auto count) {
      for (int64_t chain = 0; chain < B::smaller(how.dilation, extent.rows); ++chain) {
        Block entry{};
        int64_t pixel = how.first + chain;
        const auto shift_in = [&] {
          const Block x = static_cast<uint64_t>(pixel) < how.pixels
                              ? codec.load_stored(from.data + pixel * from.stride, channel, count)
                              : Block{zero, zero};
          entry = {shifted(entry.low, 8 * sizeof(Part)) | x.low, shifted(entry.high, 8 * sizeof(Part)) | x.high};
          pixel += how.dilation;
        };
        for (int64_t i = 1; i < kParts; ++i) shift_in();
        std::byte* next = to.data + chain * to.stride + 4 * channel;
        const auto emit = [&] {
          B::write(next, staged(entry.low));
          B::write(next + sizeof(Ints), staged(entry.high));
          next += how.dilation * to.stride;
        };
        shift_in();
        emit();
        if (how.step == 1) {
          for (int64_t i = chain + how.dilation; i < extent.rows; i += how.dilation) shift_in(), emit();
        } else {
          for (int64_t i = 1; i < extent.rows; ++i) shift_in(), shift_in(), emit();
        }
      }
    });
  }

  // Quads have no room for a centered byte, so this packs it less 128.
  template <class Count>
  static void pack_quads(const Packing& how, Source from, int64_t depth, Count count, std::byte* panel) {
    const typename B::template Codec<Width::kByte> codec(how.format);
    auto* weights = reinterpret_cast<Block*>(panel + kHeadBytes * B::kLength);
    const Ints middle = B::splat(128 ^ how.format.flip);
    const Ints signs = B::splat(static_cast<int32_t>((128 ^ how.format.flip) * 0x01010101U));
    const Ints ones = B::splat(0x01010101);
    Block sums{};
    for (int64_t k = 0; k < depth; k += 4, ++weights) {
      Block step{};
      unrolled<4>([&](int i) {
        const Block x =
            k + i < depth ? codec.load_stored(from.data + (k + i) * from.stride, 0, count) : Block{middle, middle};
        step = {step.low | shifted(x.low, 8 * i), step.high | shifted(x.high, 8 * i)};
      });
      *weights = {step.low ^ signs, step.high ^ signs};
      sums = {Isa::dot_quads(sums.low, ones, weights->low), Isa::dot_quads(sums.high, ones, weights->high)};
    }
    write_biases(how, sums, panel);
  }

  template <class From, class To>
  static void stage_rows(const Staging& how, Source from, Target to, Extent extent) {
    constexpr int64_t kCount = B::kLength;
    const auto flip = static_cast<To>(how.flip);
    const auto shift = static_cast<To>(how.shift);
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      const auto* x = reinterpret_cast<const From*>(from.data);
      auto* y = reinterpret_cast<To*>(to.data);
      if (extent.length < kCount) {
        for (int64_t i = 0; i < extent.length; ++i) y[i] = (x[i] ^ flip) - shift;
        continue;
      }
      B::for_each(extent.length, [&](int64_t first, auto /*count*/) {
        if constexpr (sizeof(To) == 4) {
          B::write(y + first, B::template read<Ints>(x + first));
          B::write(y + first + B::kLanes, B::template read<Ints>(x + first + B::kLanes));
        } else if constexpr (sizeof(From) == sizeof(To)) {
          B::write(y + first, (B::template read<Vector<To, kCount * sizeof(To)>>(x + first) ^ flip) - shift);
        } else {
          B::write(y + first, (Isa::widen_bytes(x + first) ^ flip) - shift);
        }
      });
    }
  }

  static Ints paired(Ints first, Ints second) { return (first & 0xFFFF) | shifted(second, 16); }

  template <Width W, class Count>
  static void pack_rows(const Packing& how, Source from, int64_t depth, Count count, std::byte* panel) {
    const typename B::template Codec<W> codec(how.format);
    auto* weights = reinterpret_cast<Block*>(panel + kHeadBytes * B::kLength);
    if constexpr (W == Width::kFloat) {
      for (int64_t k = 0; k < depth; ++k) weights[k] = codec.load_stored(from.data + k * from.stride, 0, count);
      B::write(panel, Block{});
    } else {
      const int32_t zero = how.format.zero;
      const auto centered = [&](int64_t k) {
        if (k >= depth) return Block{};
        const Block stored = codec.load_stored(from.data + k * from.stride, 0, count);
        return Block{codec.unsigned_value(stored.low) - zero, codec.unsigned_value(stored.high) - zero};
      };
      const int64_t steps = (depth + 1) / 2;
      const bool two_planes = how.two_planes;
      Block sums{};
      for (int64_t step = 0; step < steps; ++step) {
        const Block a = centered(2 * step);
        const Block b = centered(2 * step + 1);
        sums = {sums.low + a.low + b.low, sums.high + a.high + b.high};
        if (two_planes) {
          weights[step] = {paired(a.low >> 8, b.low >> 8), paired(a.high >> 8, b.high >> 8)};
          weights[steps + step] = {paired(a.low & 255, b.low & 255), paired(a.high & 255, b.high & 255)};
        } else {
          weights[step] = {paired(a.low, b.low), paired(a.high, b.high)};
        }
      }
      write_biases(how, sums, panel);
    }
  }

  static void write_biases(const Packing& how, const Block& sums, std::byte* panel) {
    constexpr int64_t kSize = Isa::kVectorBytes;
    if (!how.wide) {
      B::write(panel, reinterpret_cast<Unsigned>(sums.low) * static_cast<uint32_t>(how.data_offset));
      B::write(panel + kSize, reinterpret_cast<Unsigned>(sums.high) * static_cast<uint32_t>(how.data_offset));
      return;
    }
    unrolled<4>([&](int i) {
      const auto sum = Isa::load_as_doubles(reinterpret_cast<const std::byte*>(&sums) + i * kSize / 2);
      B::write(panel + i * kSize, sum * static_cast<double>(how.data_offset));
    });
  }
};

}  // namespace npuc::kernels::simd
