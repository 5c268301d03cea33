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

  [[gnu::flatten]] static void pack(const Packing& how, Source from, Extent extent, std::byte* panel) {
    B::with_width(how.format.width, [&](auto width) {
      B::for_each(extent.length,
                  [&](int64_t /*first*/, auto count) { pack_rows<width()>(how, from, extent.rows, count, panel); });
    });
  }

 private:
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

  static Ints paired(Ints first, Ints second) {
    using Unsigned = Vector<uint32_t, Isa::kVectorBytes>;
    return (first & 0xFFFF) | reinterpret_cast<Ints>(reinterpret_cast<Unsigned>(second) << 16);
  }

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
    for (int column = 0; column < B::kLength; ++column) {
      const int64_t bias = int64_t{how.data_offset} * (column < B::kLanes ? sums.low : sums.high)[column % B::kLanes];
      how.wide ? B::write(panel + column * sizeof(double), static_cast<double>(bias))
               : B::write(panel + column * sizeof(int32_t), static_cast<int32_t>(bias));
    }
  }
};

}  // namespace npuc::kernels::simd
