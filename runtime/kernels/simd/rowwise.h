#pragma once

#include <utility>

#include "runtime/kernels/quantized.h"
#include "runtime/kernels/simd/activations.h"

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
  [[gnu::flatten]] static void softmax(const RowSoftmax& op, Source from, Target to, Extent extent, float* line) {
    const Format& input = op.input;
    const Format& output = op.output;
    if constexpr (requires { &Isa::permute_shorts; }) {
      if (op.terms != nullptr && output.width == Width::kByte && extent.length >= B::kLength) {
        return softmax_by_table(op, from, to, extent, line);
      }
    }
    if (input.width == Width::kFloat && extent.length >= kWays * B::kLanes) return softmax_of_floats(from, to, extent);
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

  static void normalize(const RowNorm& norm, Source from, Target to, Extent extent, float* line) {
    const bool on_bytes = norm.input.width == Width::kByte && norm.output.width == Width::kByte;
    on_bytes ? normalize_as<Width::kByte>(norm, from, to, extent, line)
             : normalize_as<kAnyWidth>(norm, from, to, extent, line);
  }

 private:
  template <Width W>
  [[gnu::flatten, gnu::noinline]] static void normalize_as(const RowNorm norm, Source from, Target to, Extent extent,
                                                           float* line) {
    const Codec<W> reader(norm.input);
    const Codec<W> writer(norm.output);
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

  // Long rows of floats need no line: the terms go straight to the result. A last group overlaps the one before.
  static void softmax_of_floats(Source from, Target to, Extent extent) {
    constexpr int64_t kGroup = kWays * B::kLanes;
    const int64_t length = extent.length;
    const auto places = []<int... I>(std::integer_sequence<int, I...>) {
      return typename B::Ints{I...};
    }(std::make_integer_sequence<int, B::kLanes>{});
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      const auto* x = reinterpret_cast<const float*>(from.data);
      auto* y = reinterpret_cast<float*>(to.data);
      Floats most[kWays];
      unrolled<kWays>([&](int i) { most[i] = B::template read<Floats>(x + length - kGroup + i * B::kLanes); });
      for (int64_t first = 0; first + kGroup < length; first += kGroup) {
        unrolled<kWays>(
            [&](int i) { most[i] = B::larger(most[i], B::template read<Floats>(x + first + i * B::kLanes)); });
      }
      const float largest = B::across_lanes(B::larger(B::larger(most[0], most[1]), B::larger(most[2], most[3])),
                                            B::template larger<Floats>);

      double total = 0;
      for (int64_t begin = 0; begin < length; begin += kPiece) {
        Floats sums{};
        for (int64_t next = begin; next < B::smaller(begin + kPiece, length); next += kGroup) {
          const int64_t first = B::smaller(next, length - kGroup);
          Floats terms[kWays];
          unrolled<kWays>([&](int i) { terms[i] = B::template read<Floats>(x + first + i * B::kLanes) - largest; });
          Activations<Isa>::exp_less(terms, 0);
          unrolled<kWays>([&](int i) { B::write(y + first + i * B::kLanes, terms[i]); });
          if (first != next) {
            const auto done = static_cast<int32_t>(next - first);
            unrolled<kWays>([&](int i) { terms[i] = places + i * B::kLanes >= done ? terms[i] : Floats{}; });
          }
          sums += (terms[0] + terms[1]) + (terms[2] + terms[3]);
        }
        total += B::across_lanes(sums, [](Floats a, Floats b) { return a + b; });
      }
      const auto multiplier = static_cast<float>(1 / total);
      const Floats last = B::template read<Floats>(y + length - B::kLanes) * multiplier;
      for (int64_t first = 0; first + B::kLanes < length; first += B::kLanes)
        B::write(y + first, B::template read<Floats>(y + first) * multiplier);
      B::write(y + length - B::kLanes, last);
    }
  }

  // A byte is one of 256 steps below its row's largest, so its term can be looked up.
  static void softmax_by_table(const RowSoftmax op, Source from, Target to, Extent extent, float* line) {
    using Shorts = Vector<uint16_t, Isa::kVectorBytes>;
    constexpr auto kIndices = std::make_integer_sequence<int, B::kLength>{};
    const Codec<Width::kByte> writer(op.output);
    const auto flip = static_cast<uint16_t>(op.input.flip);
    const int64_t length = extent.length;
    const Shorts places = []<int... I>(std::integer_sequence<int, I...>) { return Shorts{I...}; }(kIndices);
    const auto half_of_term = [&](int half, Shorts index) {
      const auto quarter = [&](int i) {
        const uint16_t* entries = op.terms + 256 * half + 64 * i;
        return Isa::permute_shorts(B::template read<Shorts>(entries), B::template read<Shorts>(entries + 32), index);
      };
      const auto is_odd = (index & 64) != 0;
      return (index & 128) != 0 ? (is_odd ? quarter(3) : quarter(2)) : (is_odd ? quarter(1) : quarter(0));
    };
    const auto joined = []<int... I>(Shorts low, Shorts high, std::integer_sequence<int, I...> /*unused*/) {
      return typename B::template Block<Floats>{
          reinterpret_cast<Floats>(__builtin_shufflevector(low, high, (I / 2 + I % 2 * B::kLength)...)),
          reinterpret_cast<Floats>(__builtin_shufflevector(low, high, (B::kLanes + I / 2 + I % 2 * B::kLength)...))};
    };
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      const auto stored = [&](int64_t first) { return Isa::widen_bytes(from.data + first) ^ flip; };
      Shorts most{};
      B::for_each(length, [&](int64_t first, auto /*count*/) { most = B::larger(most, stored(first)); });
      const auto halves = reinterpret_cast<Unsigned>(most);
      const auto largest = static_cast<uint16_t>(
          B::across_lanes(B::larger(halves >> 16, halves & 0xFFFF), B::template larger<Unsigned>));

      int64_t total = 0;
      for (int64_t begin = 0; begin < length; begin += kPiece) {
        FixedSum sum;
        for (int64_t next = begin; next < B::smaller(begin + kPiece, length); next += B::kLength) {
          const int64_t first = B::smaller(next, length - B::kLength);
          const Shorts index = largest - stored(first);
          const Shorts low = half_of_term(0, index);
          const Shorts high = half_of_term(1, index);
          auto x = joined(low, high, kIndices);
          B::write(line + first, x.low);
          B::write(line + first + B::kLanes, x.high);
          if (first != next) {  // The last block overlaps the one before.
            const auto is_new = places >= static_cast<uint16_t>(next - first);
            x = joined(is_new ? low : Shorts{}, is_new ? high : Shorts{}, kIndices);
          }
          sum.add(x.low);
          sum.add(x.high);
        }
        total += sum.total();
      }
      const float multiplier = softmax_multiplier(total, op.output.scale);
      B::for_each(length, [&](int64_t first, auto count) {
        const auto terms = line_block(line, first, typename B::Whole{});
        writer.store_steps(to.data, first, count, terms.low * multiplier, terms.high * multiplier);
      });
    }
  }

  static constexpr int kWays = 4;
  static constexpr float kLeastExponent = -86;
  static constexpr int64_t kPiece = 1024;  // Of a row, summed in 32 bits.

  template <class Count>
  static auto line_block(const float* line, int64_t first, Count count) {
    return Codec<Width::kFloat>({}).load(reinterpret_cast<const std::byte*>(line), first, count);
  }

  template <class Reader>
  static void read_line(const Reader& reader, const std::byte* row, int64_t length, float* line) {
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
    return B::across_lanes(lanes, B::template larger<Floats>);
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
      total += B::across_lanes(sums, [](Floats a, Floats b) { return a + b; });
    }
    return total;
  }

  static int64_t fixed_terms(float* line, int64_t length, float largest, float scale) {
    int64_t total = 0;
    for (int64_t begin = 0; begin < length; begin += kPiece) {
      FixedSum sum;
      make_terms<false>(line + begin, length - begin, largest, scale, [&](Floats terms) { sum.add(terms); });
      total += sum.total();
    }
    return total;
  }

  // Sums softmax_fixed() over a piece.
  struct FixedSum {
    void add(Floats terms) {
      const Floats scaled = Isa::multiply_add(terms, B::splat(0x1p30F), B::splat(0.5F));
      const auto fixed = reinterpret_cast<Unsigned>(__builtin_convertvector(scaled, typename B::Ints));
      wrapped += fixed;
      high += fixed >> 16;
    }

    int64_t total() const {
      const auto plus = [](Unsigned a, Unsigned b) { return a + b; };
      const uint32_t highs = B::across_lanes(high, plus);
      return (int64_t{highs} << 16) + (B::across_lanes(wrapped, plus) - (highs << 16));
    }

    Unsigned wrapped{};
    Unsigned high{};
  };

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
    int64_t done = 0;
    if (norm.input.width == Width::kByte) {
      // A float holds the squares of 256 centered bytes exactly.
      const auto plus = [](typename B::Ints a, typename B::Ints b) { return a + b; };
      while (done + B::kLanes <= length) {
        Floats sums{};
        Floats sums_of_squares{};
        for (int i = 0; i < 256 && done + B::kLanes <= length; ++i, done += B::kLanes) {
          const auto x = B::template read<Floats>(line + done);
          sums += x;
          sums_of_squares = Isa::multiply_add(x, x, sums_of_squares);
        }
        sum += B::across_lanes(__builtin_convertvector(sums, typename B::Ints), plus);
        squares += B::across_lanes(__builtin_convertvector(sums_of_squares, typename B::Ints), plus);
      }
    }
#pragma omp simd reduction(+ : sum, squares)
    for (int64_t i = done; i < length; ++i) {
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
