#pragma once

#include <utility>

#include "runtime/kernels/quantized.h"
#include "runtime/kernels/simd/block.h"

// Softmax and the norms. A row is read once into a line of floats, which hold centered integers exactly.
namespace npuc::kernels::simd {

template <class Isa>
class Rowwise {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Unsigned = Vector<uint32_t, Isa::kVectorBytes>;
  template <Width W>
  using Codec = typename B::template Codec<W>;

 public:
  [[gnu::flatten]] static void softmax(const Format& input, const Format& output, Source from, Target to, Extent extent,
                                       float* line) {
    const Codec<kAnyWidth> reader(input);
    const Codec<kAnyWidth> writer(output);
    const int64_t length = extent.length;
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      read_line(reader, from.data, length, line);
      const float largest = pad_and_find_largest(line, length);
      const float multiplier = reader.is_float()
                                   ? static_cast<float>(1 / float_terms(line, length, largest))
                                   : softmax_multiplier(fixed_terms(line, length, largest, input.scale), output.scale);
      B::for_each(length, [&](int64_t first, auto count) {
        const auto terms = line_block(line, first, typename B::Whole{});
        writer.store_steps(to.data, first, count, terms.low * multiplier, terms.high * multiplier);
      });
    }
  }

  [[gnu::flatten]] static void normalize(const RowNorm& norm, Source from, Target to, Extent extent, float* line) {
    const Codec<kAnyWidth> reader(norm.input);
    const Codec<kAnyWidth> writer(norm.output);
    const int64_t length = extent.length;
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      read_line(reader, from.data, length, line);
      const Moments moments = reader.is_float() ? center_floats(norm, line, length) : moments_of(norm, line, length);
      B::for_each(length, [&](int64_t first, auto count) {
        const auto x = line_block(line, first, typename B::Whole{});
        const auto gamma = line_block(norm.gamma, first, count);
        const auto beta = line_block(norm.beta, first, count);
        writer.store(to.data, first, count, (x.low - moments.mean) * moments.factor * gamma.low + beta.low,
                     (x.high - moments.mean) * moments.factor * gamma.high + beta.high);
      });
    }
  }

 private:
  static constexpr int kWays = 4;
  static constexpr float kLeastExponent = -86;
  static constexpr int64_t kPiece = 1024;  // Of a row, summed in 32 bits.

  template <class Count>
  static auto line_block(const float* line, int64_t first, Count count) {
    return Codec<Width::kFloat>({}).load(reinterpret_cast<const std::byte*>(line), first, count);
  }

  static void read_line(const Codec<kAnyWidth>& reader, const std::byte* row, int64_t length, float* line) {
    B::for_each(length, [&](int64_t first, auto count) {
      const auto stored = reader.load_stored(row, first, count);
      B::write(line + first, reader.steps(stored.low));
      B::write(line + first + B::kLanes, reader.steps(stored.high));
    });
  }

  // The padding then adds nothing to a Softmax.
  static float pad_and_find_largest(float* line, int64_t length) {
    const Floats least = B::splat(-math::kInfinity);
    unrolled<kWays>([&](int i) { B::write(line + length + i * B::kLanes, least); });
    Floats lanes = least;
    for (int64_t first = 0; first < length; first += B::kLength) {
      const auto x = line_block(line, first, typename B::Whole{});
      lanes = B::larger(lanes, B::larger(x.low, x.high));
    }
    return across_lanes(lanes, B::template larger<Floats>);
  }

  template <int Distance = B::kLanes / 2, class V, class Fold>
  static auto across_lanes(V x, Fold fold) {
    if constexpr (Distance == 0) {
      return x[0];
    } else {
      const V others = [&]<int... I>(std::integer_sequence<int, I...>) {
        return __builtin_shufflevector(x, x, (I ^ Distance)...);
      }(std::make_integer_sequence<int, B::kLanes>{});
      return across_lanes<Distance / 2>(fold(x, others), fold);
    }
  }

  // Replaces each x, from kLeastExponent to 0, by its exponential. One would wait on its own steps, so it takes
  // several. Unless it is fused, it gives the bits of math::exp: the product by kLn2High is exact.
  template <bool Fused>
  static void exponentiate(Floats (&x)[kWays]) {
    const auto multiply_add = [](Floats a, Floats b, Floats c) {
      return Fused ? Isa::multiply_add(a, b, c) : a * b + c;
    };
    Floats shifted[kWays];
    Floats series[kWays];
    unrolled<kWays>([&](int i) {
      shifted[i] = multiply_add(x[i], B::splat(math::kLog2E), B::splat(math::kRoundingShift));
      const Floats n = shifted[i] - math::kRoundingShift;
      x[i] = multiply_add(n, B::splat(-math::kLn2Low), Isa::multiply_add(n, B::splat(-math::kLn2High), x[i]));
      series[i] = B::splat(1.0F / 5040);
    });
    for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1.0F, 1.0F}) {
      unrolled<kWays>([&](int i) { series[i] = multiply_add(series[i], x[i], B::splat(term)); });
    }
    unrolled<kWays>([&](int i) {
      x[i] = series[i] * reinterpret_cast<Floats>((reinterpret_cast<Unsigned>(shifted[i]) + 127) << 23);
    });
  }

  // Replaces a piece of the line by a Softmax's terms, and calls add() on each vector of them. A term below
  // exp(kLeastExponent) becomes 0: with a scale within kScaleLimit, that changes no quantized result.
  template <bool Fused, class Add>
  static void make_terms(float* piece, int64_t length, float largest, float scale, Add add) {
    for (float* at = piece; at < piece + B::smaller(length, kPiece); at += kWays * B::kLanes) {
      Floats x[kWays];
      Floats terms[kWays];
      unrolled<kWays>([&](int i) {
        x[i] = (B::template read<Floats>(at + i * B::kLanes) - largest) * scale;
        terms[i] = B::larger(B::splat(kLeastExponent), x[i]);
      });
      exponentiate<Fused>(terms);
      unrolled<kWays>([&](int i) {
        terms[i] = x[i] < kLeastExponent ? Floats{} : terms[i];
        B::write(at + i * B::kLanes, terms[i]);
        add(terms[i]);
      });
    }
  }

  // These two give the sum of the terms.
  static double float_terms(float* line, int64_t length, float largest) {
    double total = 0;
    for (int64_t begin = 0; begin < length; begin += kPiece) {
      Floats sums{};
      make_terms<true>(line + begin, length - begin, largest, 1, [&](Floats terms) { sums += terms; });
      total += across_lanes(sums, [](Floats a, Floats b) { return a + b; });
    }
    return total;
  }

  static int64_t fixed_terms(float* line, int64_t length, float largest, float scale) {
    const auto add = [](Unsigned a, Unsigned b) { return a + b; };
    int64_t total = 0;
    for (int64_t begin = 0; begin < length; begin += kPiece) {
      Unsigned wrapped{};
      Unsigned high{};
      make_terms<false>(line + begin, length - begin, largest, scale, [&](Floats terms) {
        const Floats scaled = Isa::multiply_add(terms, B::splat(0x1p30F), B::splat(0.5F));  // As softmax_fixed().
        const auto fixed = reinterpret_cast<Unsigned>(__builtin_convertvector(scaled, typename B::Ints));
        wrapped += fixed;
        high += fixed >> 16;
      });
      const uint32_t highs = across_lanes(high, add);
      total += (int64_t{highs} << 16) + (across_lanes(wrapped, add) - (highs << 16));
    }
    return total;
  }

  template <class Term>
  static double sum_of(const float* line, int64_t length, Term term) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; ++i) sum += term(line[i]);
    return sum;
  }

  // The caller keeps rows short enough for these sums to be exact, in any order.
  static Moments moments_of(const RowNorm& norm, const float* line, int64_t length) {
    double sum = 0;
    double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
    for (int64_t i = 0; i < length; ++i) {
      sum += line[i];
      squares += double{line[i]} * line[i];
    }
    return Moments::of(norm.centers ? static_cast<int64_t>(sum) : 0, static_cast<int64_t>(squares), length,
                       norm.input.scale, norm.epsilon);
  }

  // The mean comes off in double, since it may be far larger than the spread.
  static Moments center_floats(const RowNorm& norm, float* line, int64_t length) {
    const auto count = static_cast<double>(length);
    const double mean = norm.centers ? sum_of(line, length, [](double x) { return x; }) / count : 0;
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < length; ++i) {
      const double centered = line[i] - mean;
      squares += centered * centered;
      line[i] = static_cast<float>(centered);
    }
    return {0, static_cast<float>(1 / std::sqrt(squares / count + norm.epsilon))};
  }
};

}  // namespace npuc::kernels::simd
