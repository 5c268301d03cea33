#pragma once

#include "runtime/kernels/simd/gemm.h"

// Winograd's F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3). A tile of the input is transformed to 16 or 36 points, each point has
// a Gemm of its own over the channels, and the sums are transformed back. That takes 2.25 or 4 times fewer products.
//
// Integers stay exact. Their transforms have whole coefficients, centered bytes fit int16 after them, and the sums wrap
// on the way to 4 or 576 times the true result, which the caller has bounded.
//
// A float result takes rounding errors from its whole tile, and would take a NaN or an infinity from it too. So a tile
// in which that could show is summed directly.
namespace npuc::kernels::simd {

template <class Isa, Arithmetic A>
class Winograd {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Ints = typename B::Ints;
  using Loops = Gemms<Isa, A>;
  using Sums = typename Loops::Sums;

  static constexpr bool kIsFloat = A == Arithmetic::kFloat;
  static constexpr int64_t kVectorBytes = Isa::kVectorBytes;
  static constexpr int64_t kProductBytes = Loops::kPanels * Loops::kPanelSums * kVectorBytes + kWinogradPadding;

  // Unsigned, so that they may wrap.
  using Data = std::conditional_t<kIsFloat, Floats, Vector<uint16_t, kVectorBytes>>;
  using Product = std::conditional_t<kIsFloat, Floats, Vector<uint32_t, kVectorBytes>>;

  static constexpr float kNear = kIsFloat ? kWinogradNear : 1;
  static constexpr float kFar = kIsFloat ? kWinogradFar : 2;
  static constexpr float kWidestRange = 32;

 public:
  static void convolve(const Gemm& gemm, const WinogradTiles& tiles) {
    tiles.side == 2 ? convolve_by<2>(gemm, tiles) : convolve_by<4>(gemm, tiles);
  }

 private:
  template <int Side>
  static void convolve_by(const Gemm& gemm, const WinogradTiles& tiles) {
    static constexpr Sums kZeros[2] = {};
    constexpr int kPoints = (Side + 2) * (Side + 2);
    constexpr int64_t kWidth = Loops::kPanels * B::kLength;
    bool safe[kBatchRows];
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      safe[tile] = transform_input<Side>(tiles, tile, tiles.transformed + gemm.data_offsets[tile]);
    }

    const int64_t weight_bytes = gemm.panel_bytes / kPoints;
    Batch batch{.data_offsets = gemm.data_offsets,
                .rows = tiles.count,
                .panel_bytes = gemm.panel_bytes,
                .next_panel_bytes = gemm.panel_bytes};
    for (int64_t column = 0; column < gemm.columns; column += kWidth) {
      const std::byte* panel = gemm.panels + column / B::kLength * gemm.panel_bytes;
      const std::byte* next_stripe =
          column + kWidth < gemm.columns ? panel + Loops::kPanels * gemm.panel_bytes : gemm.panels;
      const Part stripe{gemm.heads + column / B::kLength * gemm.head_bytes, nullptr, tiles.count, column,
                        B::smaller(gemm.columns - column, kWidth)};
      batch.weights = panel;
      for (int point = 0; point < kPoints; ++point) {
        if (column == 0) look_ahead(tiles, point, kPoints);
        if (point < tiles.count) prefetch_results<Side>(gemm, tiles, point, stripe);
        batch.data = tiles.transformed + point * tiles.point_bytes;
        batch.start = reinterpret_cast<const std::byte*>(kZeros);
        batch.start_panel_stride = 0;
        Loops::sum(gemm, stripe, gemm.runs, gemm.runs + gemm.run_count,
                   point + 1 < kPoints ? batch.weights + weight_bytes : next_stripe, batch,
                   reinterpret_cast<Sums*>(tiles.products + point * kProductBytes));
      }
      for (int64_t tile = 0; tile < tiles.count; ++tile) finish_tile<Side>(gemm, tiles, tile, safe[tile], stripe);
    }
  }

  [[gnu::always_inline]] static void look_ahead(const WinogradTiles& tiles, int64_t part, int64_t parts) {
    constexpr int64_t kLine = 64;
    const int64_t lines = tiles.lookahead_bytes / kLine;
    for (int64_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line)
      __builtin_prefetch(tiles.lookahead + line * kLine, 0, 2);
  }

  template <int Side>
  [[gnu::always_inline]] static void prefetch_results(const Gemm& gemm, const WinogradTiles& tiles, int64_t tile,
                                                      Part stripe) {
    stripe.output_offsets = tiles.output_offsets + tile * Side * Side;
    stripe.rows = Side * Side;
    if (kIsFloat && stripe.output_offsets[Side * Side - 1] >= 0) GemmResults<Isa>::prefetch(gemm, stripe);
  }

  template <int Side>
  static void finish_tile(const Gemm& gemm, const WinogradTiles& tiles, int64_t tile, bool safe, Part stripe) {
    // A tile at the edge keeps only the results that are inside.
    const int64_t* const all = tiles.output_offsets + tile * Side * Side;
    int64_t inside[Side * Side];
    const bool is_whole = all[Side * Side - 1] >= 0;
    stripe.output_offsets = is_whole ? all : inside;
    stripe.rows = is_whole ? Side * Side : 0;
    for (int i = 0; !is_whole && i < Side * Side; ++i) {
      if (all[i] >= 0) inside[stripe.rows++] = all[i];
    }
    Loops::for_each_panel(gemm, stripe, [&](const Part& part, int64_t at) {
      Sums results[2 * Side * Side];
      for (int64_t vector = 0; vector * B::kLanes < part.columns; ++vector) {
        transform_output<Side>(tiles.products + (at + 2 * tile + vector) * kVectorBytes,
                               B::template read<Product>(part.head + vector * kVectorBytes), results + vector);
      }
      if constexpr (kIsFloat) {
        if (!safe) sum_directly(tiles, tile, part, results);
      }
      for (int i = 0, row = 0; !is_whole && i < Side * Side; ++i) {
        if (all[i] >= 0) std::memmove(results + 2 * row++, results + 2 * i, 2 * sizeof(Sums));
      }
      GemmResults<Isa>::finish(gemm, part, results);
    });
  }

  // x * factor + sum. The factor is a constant, and whole for integers.
  template <class V>
  [[gnu::always_inline]] static V scaled(V x, float factor, V sum) {
    if (factor == 1) return sum + x;
    if (factor == -1) return sum - x;
    if constexpr (kIsFloat) {
      return Isa::multiply_add(x, B::splat(factor), sum);
    } else {
      using Element = std::remove_reference_t<decltype(x[0])>;
      const auto times = static_cast<Element>(factor < 0 ? -factor : factor);
      const V size = x * times;
      return factor < 0 ? sum - size : sum + size;
    }
  }

  template <int Side, int Stride>
  [[gnu::always_inline]] static void to_points(const Data (&d)[Side + 2], Data* to) {
    if constexpr (Side == 2) {
      to[0] = d[0] - d[2], to[Stride] = d[1] + d[2], to[2 * Stride] = d[2] - d[1], to[3 * Stride] = d[1] - d[3];
    } else {
      constexpr float kA = kNear * kNear;
      constexpr float kB = kFar * kFar;
      const Data near_even = scaled(d[2], -kB, d[4]);
      const Data near_odd = scaled(d[1], -kB, d[3]);
      const Data far_even = scaled(d[2], -kA, d[4]);
      const Data far_odd = scaled(d[1], -kA, d[3]);
      to[0] = scaled(scaled(d[0], -kB, d[2]), -kA, near_even);
      to[Stride] = scaled(near_odd, kNear, near_even);
      to[2 * Stride] = scaled(near_odd, -kNear, near_even);
      to[3 * Stride] = scaled(far_odd, kFar, far_even);
      to[4 * Stride] = scaled(far_odd, -kFar, far_even);
      to[5 * Stride] = scaled(near_odd, -kA, scaled(d[3], -kB, d[5]));
    }
  }

  template <int Side, int Stride>
  [[gnu::always_inline]] static void from_points(const Product (&m)[Side + 2], Product* to) {
    if constexpr (Side == 2) {
      to[0] = m[0] + m[1] + m[2], to[Stride] = m[1] - m[2] - m[3];
    } else {
      const Product near_even = m[1] + m[2];
      const Product near_odd = m[1] - m[2];
      const Product far_even = m[3] + m[4];
      const Product far_odd = m[3] - m[4];
      const auto times = [](Product x, float factor) {
        if constexpr (kIsFloat) x *= factor;
        return x;
      };
      to[0] = m[0] + near_even + far_even;
      to[Stride] = scaled(far_odd, kFar, times(near_odd, kNear));
      to[2 * Stride] = scaled(far_even, kFar * kFar, times(near_even, kNear * kNear));
      // The integer weights of the last point are halved, to fit int16.
      const Product last = kIsFloat ? m[5] : m[5] + m[5];
      to[3 * Stride] = scaled(far_odd, kFar * kFar * kFar, scaled(near_odd, kNear * kNear * kNear, last));
    }
  }

  // Says whether the tile is safe.
  template <int Side>
  [[gnu::flatten, gnu::noinline]] static bool transform_input(const WinogradTiles& tiles, int64_t tile,
                                                              std::byte* row) {
    constexpr int kSize = Side + 2;
    constexpr int64_t kChannels = kIsFloat ? B::kLanes : B::kLength;
    const std::byte* const* pixels = tiles.pixels + tile * kSize * kSize;
    const auto flip = static_cast<uint16_t>(tiles.staging.flip);
    const auto shift = static_cast<uint16_t>(tiles.staging.shift);
    const int64_t channels = tiles.channels;
    const int64_t point_bytes = tiles.point_bytes;
    Ints largest{};
    for (int64_t next = 0; next < channels; next += kChannels) {
      const int64_t channel = B::smaller(next, channels - kChannels);
      Data half_done[kSize][kSize];
      unrolled<kSize>([&](int x) {
        Data column[kSize];
        unrolled<kSize>([&](int y) {
          if constexpr (kIsFloat) {
            column[y] = B::template read<Floats>(pixels[y * kSize + x] + 4 * channel);
            largest = B::larger(largest, size_bits(column[y]));
          } else {
            column[y] = (Isa::widen_bytes(pixels[y * kSize + x] + channel) ^ flip) - shift;
          }
        });
        to_points<Side, kSize>(column, &half_done[0][x]);
      });
      std::byte* to = row + channel * (kIsFloat ? 4 : 2);
      unrolled<kSize>([&](int y) {
        Data points[kSize];
        to_points<Side, 1>(half_done[y], points);
        unrolled<kSize>([&](int x) { B::write(to, points[x]), to += point_bytes; });
      });
    }
    if constexpr (kIsFloat) return is_safe<Side>(tiles, tile, largest_of(largest));
    return true;
  }

  // As integers, these keep the order of sizes, and a NaN is above all.
  static Ints size_bits(Floats x) { return reinterpret_cast<Ints>(x) & 0x7FFFFFFF; }
  static float largest_of(Ints bits) { return std::bit_cast<float>(B::across_lanes(bits, B::template larger<Ints>)); }

  // A result of F(2 x 2) is made from its own window alone. Each window of F(4 x 4) holds one of the four central
  // pixels, so no result is far below its tile unless one of those is. At an edge, pixels further in stand for them.
  template <int Side>
  static bool is_safe(const WinogradTiles& tiles, int64_t tile, float largest) {
    if (!(largest <= tiles.largest_safe)) return false;
    if (Side == 2) return true;
    const int64_t* const results = tiles.output_offsets + tile * 16;
    const auto place = [&](int stride, bool is_second) {
      return results[stride] < 0 ? 1 : (is_second && results[3 * stride] >= 0 ? 3 : 2);
    };
    for (int i = 0; i < 4; ++i) {
      const std::byte* pixel = tiles.pixels[tile * 36 + place(4, i >= 2) * 6 + place(1, i % 2 != 0)];
      Ints own{};
      for (int64_t next = 0; next < tiles.channels; next += B::kLanes) {
        own = B::larger(own,
                        size_bits(B::template read<Floats>(pixel + 4 * B::smaller(next, tiles.channels - B::kLanes))));
      }
      if (largest_of(own) * kWidestRange < largest) return false;
    }
    return true;
  }

  // Writes every second vector of `results`.
  template <int Side>
  [[gnu::flatten, gnu::noinline]] static void transform_output(const std::byte* products, Product bias, Sums* results) {
    constexpr int kSize = Side + 2;
    Product half_done[Side][kSize];
    unrolled<kSize>([&](int x) {
      Product column[kSize];
      unrolled<kSize>(
          [&](int y) { column[y] = B::template read<Product>(products + (y * kSize + x) * kProductBytes); });
      from_points<Side, kSize>(column, &half_done[0][x]);
    });
    unrolled<Side>([&](int y) {
      Product line[Side];
      from_points<Side, 1>(half_done[y], line);
      unrolled<Side>([&](int x) {
        Product sum = line[x];
        if constexpr (!kIsFloat) {
          constexpr uint32_t kNinth = 0x38E38E39;  // Times 9, it wraps to 1.
          sum = reinterpret_cast<Product>(Side == 2 ? reinterpret_cast<Ints>(sum) >> 2
                                                    : reinterpret_cast<Ints>(sum * kNinth) >> 6);
        }
        results[2 * (y * Side + x)] = reinterpret_cast<Sums>(sum + bias);
      });
    });
  }

  [[gnu::flatten, gnu::noinline]] static void sum_directly(const WinogradTiles& tiles, int64_t tile, const Part& part,
                                                           Floats* results) {
    using Pair = typename B::template Block<Floats>;
    const typename B::template Codec<Width::kFloat> codec({});
    const int64_t side = tiles.side;
    const std::byte* const* pixels = tiles.pixels + tile * (side + 2) * (side + 2);
    B::for_each(part.columns, [&](int64_t /*first*/, auto count) {
      for (int64_t first = 0; first < side * side; first += 4) {
        Pair sums[4];
        unrolled<4>([&](int i) { sums[i] = B::template read<Pair>(part.head); });
        const float* weights = tiles.weights + part.first_column;
        for (int64_t tap = 0; tap < 9; ++tap) {
          const std::byte* data[4];
          unrolled<4>([&](int i) {
            data[i] = pixels[((first + i) / side + tap / 3) * (side + 2) + (first + i) % side + tap % 3];
          });
          for (int64_t channel = 0; channel < tiles.channels; ++channel, weights += tiles.outputs) {
            const Pair w = codec.load(reinterpret_cast<const std::byte*>(weights), 0, count);
            unrolled<4>([&](int i) {
              const auto x = reinterpret_cast<Floats>(Isa::broadcast(data[i] + 4 * channel));
              sums[i] = {Isa::multiply_add(x, w.low, sums[i].low), Isa::multiply_add(x, w.high, sums[i].high)};
            });
          }
        }
        unrolled<4>(
            [&](int i) { results[2 * (first + i)] = sums[i].low, results[2 * (first + i) + 1] = sums[i].high; });
      }
    });
  }
};

}  // namespace npuc::kernels::simd
