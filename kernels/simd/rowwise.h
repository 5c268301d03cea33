#pragma once

#include "kernels/quantized.h"
#include "kernels/simd/block.h"

// Softmax and the norms. A row is read once into a line of floats, which hold centered integers exactly.
namespace npuc::kernels::simd {

template <class Isa>
class Rowwise {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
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
      const float largest = pad_with_largest(line, length);
      const float scale = input.scale;
#pragma omp simd
      for (int64_t i = 0; i < padded(length); ++i) line[i] = math::exp((line[i] - largest) * scale);

      const float multiplier = reader.is_float()
                                   ? static_cast<float>(1 / sum_of(line, length, [](double x) { return x; }))
                                   : softmax_multiplier(fixed_sum(line, length), output.scale);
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
  static int64_t padded(int64_t length) { return (length + B::kLength - 1) / B::kLength * B::kLength; }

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

  static float pad_with_largest(float* line, int64_t length) {
    for (int64_t i = length; i < padded(length); ++i) line[i] = line[0];
    Floats lanes = B::splat(line[0]);
    for (int64_t first = 0; first < length; first += B::kLength) {
      const auto x = line_block(line, first, typename B::Whole{});
      lanes = B::larger(lanes, B::larger(x.low, x.high));
    }
    float largest = lanes[0];
    for (int lane = 1; lane < B::kLanes; ++lane) largest = B::larger(largest, float{lanes[lane]});
    return largest;
  }

  template <class Term>
  static double sum_of(const float* line, int64_t length, Term term) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; ++i) sum += term(line[i]);
    return sum;
  }

  static int64_t fixed_sum(const float* terms, int64_t length) {
    int64_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; ++i) sum += static_cast<uint32_t>(softmax_fixed(terms[i]));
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
