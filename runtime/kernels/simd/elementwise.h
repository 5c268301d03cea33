#pragma once

#include <numbers>

#include "runtime/kernels/simd/block.h"

// Each formula is the reference kernel's, operation for operation.
namespace npuc::kernels::simd {

template <class Isa>
class Elementwise {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  template <Width W>
  using Codec = typename B::template Codec<W>;

 public:
  [[gnu::flatten]] static void map(const Map& map, Source from, Target to, Extent extent) {
    const auto on_vectors = [&](auto function) { map_vectors(map, from, to, extent, function); };
    const auto on_floats = [&](auto function) { map_floats(from, to, extent, function); };
    const auto unit = [](float x) { return B::smaller(1.0F, B::larger(0.0F, x)); };
    const float alpha = map.alpha;
    const float beta = map.beta;
    constexpr auto kInverseRoot2 = static_cast<float>(1 / std::numbers::sqrt2);
    constexpr auto kRoot2OverPi = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    using enum Map::Kind;
    // clang-format off
    switch (map.kind) {
      case kConvert: return convert(map, from, to, extent);
      case kClamp: return on_vectors([=](Floats x) { return B::smaller(B::splat(beta), B::larger(B::splat(alpha), x)); });
      case kLeakyRelu: return on_vectors([=](Floats x) { return x < 0 ? alpha * x : x; });
      case kHardSigmoid: return on_floats([=](float x) { return unit(alpha * x + beta); });
      case kHardSwish: return on_floats([=](float x) { return x * unit(x * (1.0F / 6) + 0.5F); });
      case kSigmoid: return on_floats([](float x) { return math::sigmoid(x); });
      case kTanh: return on_floats([](float x) { return math::tanh(x); });
      case kGelu: return on_floats([](float x) { return 0.5F * x * (1 + math::erf(x * kInverseRoot2)); });
      case kGeluTanh: return on_floats([](float x) {
        return 0.5F * x * (1 + math::tanh(kRoot2OverPi * (x + 0.044715F * x * x * x)));
      });
      case kErf: return on_floats([](float x) { return math::erf(x); });
      case kExp: return on_floats([](float x) { return math::exp(x); });
      case kHalve: return on_floats([](float x) { return halve(x); });
    }
    // clang-format on
  }

  static void combine(const Combine& op, Source a, Source b, Target to, Extent extent) {
    const auto with = [&](auto function) {
      const bool alike = op.a.width == op.output.width && op.b.width == op.output.width;
      if (!alike || op.a_repeats || op.b_repeats) return combine_rows<kAnyWidth>(op, a, b, to, extent, function);
      B::with_width(op.output.width, [&](auto width) { combine_rows<width()>(op, a, b, to, extent, function); });
    };
    using enum Combine::Kind;
    // clang-format off
    switch (op.kind) {
      case kAdd: return with([](Floats x, Floats y) { return x + y; });
      case kSub: return with([](Floats x, Floats y) { return x - y; });
      case kMul: return with([](Floats x, Floats y) { return x * y; });
      case kDiv: return with([](Floats x, Floats y) { return x / y; });
      case kMax: return with([](Floats x, Floats y) { return B::maximum(x, y); });
      case kMin: return with([](Floats x, Floats y) { return B::minimum(x, y); });
      case kPrelu: return with([](Floats x, Floats y) { return x < 0 ? x * y : x; });
    }
    // clang-format on
  }

 private:
  // Adding a number whose last bit is half precision's last makes the CPU round there.
  static float halve(float x) {
    const float size = std::abs(x);
    const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(size) & 0x7F800000);
    const float shift = B::smaller(B::larger(power, 0x1p-14F), 0x1p16F) * 0x1p13F;
    const float rounded = (size + shift) - shift;
    return std::copysign(rounded >= 0x1p16F ? math::kInfinity : rounded, x);
  }

  template <class Function>
  static void map_floats(Source from, Target to, Extent extent, Function function) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      const auto* x = reinterpret_cast<const float*>(from.data + row * from.stride);
      auto* y = reinterpret_cast<float*>(to.data + row * to.stride);
#pragma omp simd
      for (int64_t i = 0; i < extent.length; ++i) y[i] = function(x[i]);
    }
  }

  template <Width In, Width Out, class Function>
  static void map_rows(const Map& map, Source from, Target to, Extent extent, Function function) {
    const Codec<In> input(map.input);
    const Codec<Out> output(map.output);
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      B::for_each(extent.length, [&](int64_t first, auto count) {
        const auto x = input.load(from.data, first, count);
        output.store(to.data, first, count, function(x.low), function(x.high));
      });
    }
  }

  template <class Function>
  static void map_vectors(const Map& map, Source from, Target to, Extent extent, Function function) {
    if (map.input.width != map.output.width) return map_rows<kAnyWidth, kAnyWidth>(map, from, to, extent, function);
    B::with_width(map.input.width, [&](auto width) { map_rows<width(), width()>(map, from, to, extent, function); });
  }

  static void convert(const Map& map, Source from, Target to, Extent extent) {
    map_vectors(map, from, to, extent, [](Floats x) { return x; });
  }

  template <Width W, class Function>
  [[gnu::flatten, gnu::noinline]] static void combine_rows(const Combine& op, Source a, Source b, Target to,
                                                           Extent extent, Function function) {
    const Codec<W> left(op.a);
    const Codec<W> right(op.b);
    const Codec<W> output(op.output);
    const bool a_repeats = W == kAnyWidth && op.a_repeats;
    const bool b_repeats = W == kAnyWidth && op.b_repeats;
    const auto repeated = [](const Codec<W>& codec, const std::byte* row) {
      const Floats value = B::splat(codec.load(row, 0, int64_t{1}).low[0]);
      return typename B::template Block<Floats>{value, value};
    };
    typename B::template Block<Floats> x{};
    typename B::template Block<Floats> y{};
    for (int64_t row = 0; row < extent.rows; ++row, a.data += a.stride, b.data += b.stride, to.data += to.stride) {
      if (a_repeats) x = repeated(left, a.data);
      if (b_repeats) y = repeated(right, b.data);
      B::for_each(extent.length, [&](int64_t first, auto count) {
        if (!a_repeats) x = left.load(a.data, first, count);
        if (!b_repeats) y = right.load(b.data, first, count);
        output.store(to.data, first, count, function(x.low, y.low), function(x.high, y.high));
      });
    }
  }
};

}  // namespace npuc::kernels::simd
