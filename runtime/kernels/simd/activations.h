#pragma once

#include <numbers>

#include "runtime/kernels/simd/block.h"

// Functions of floats. Those built on an exponential take shorter polynomials and fused multiply-adds, so they differ
// from the reference in their last bits. The others are its formulas, operation for operation.
namespace npuc::kernels::simd {

template <class Isa>
class Activations {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Unsigned = Vector<uint32_t, Isa::kVectorBytes>;

  // One vector would wait on its own steps, so each step is taken for several.
  static constexpr int kWays = Isa::kSums > 12 ? 4 : 2;
  using Group = Floats[kWays];

 public:
  // The target may be the source.
  [[gnu::flatten, gnu::noinline]] static void apply(const Map& map, const float* from, float* to, int64_t count) {
    const auto on_groups = [&](auto function) { map_groups(from, to, count, function); };
    const auto on_floats = [&](auto function) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
    };
    const auto unit = [](float x) { return B::smaller(1.0F, B::larger(0.0F, x)); };
    const float alpha = map.alpha;
    const float beta = map.beta;
    using enum Map::Kind;
    // clang-format off
    switch (map.kind) {
      case kConvert: return on_floats([](float x) { return x; });
      case kClamp: return on_floats([=](float x) { return B::smaller(beta, B::larger(alpha, x)); });
      case kLeakyRelu: return on_floats([=](float x) { return x < 0 ? alpha * x : x; });
      case kHardSigmoid: return on_floats([=](float x) { return unit(alpha * x + beta); });
      case kHardSwish: return on_floats([=](float x) { return x * unit(x * (1.0F / 6) + 0.5F); });
      case kSigmoid: return on_groups([](Group& x) { sigmoid(x); });
      case kSilu: return on_groups([](Group& x) { silu(x); });
      case kTanh: return on_groups([](Group& x) { tanh(x); });
      case kErf: return on_groups([](Group& x) { erf(x); });
      case kGelu: return on_groups([](Group& x) { gelu<false>(x); });
      case kGeluTanh: return on_groups([](Group& x) { gelu<true>(x); });
      case kExp: return on_floats([](float x) { return math::exp(x); });
      case kLog: return on_floats([](float x) { return math::log(x); });
      case kSqrt: return on_floats([](float x) { return __builtin_sqrtf(x); });
      case kReciprocal: return on_floats([](float x) { return 1 / x; });
      case kAbs: return on_floats([](float x) { return __builtin_fabsf(x); });
      case kScale: return on_floats([=](float x) { return x * alpha; });
      case kNeg: return on_floats([](float x) { return -x; });
      case kHalve: return on_floats([](float x) { return halve(x); });
    }
    // clang-format on
  }

  // Replaces each x, which is not above 0, by exp(x) - less. Where exp(x) is no normal float, it counts as 0.
  template <int Ways>
  [[gnu::always_inline]] static void exp_less(Floats (&x)[Ways], float less) {
    constexpr float kShift = math::kRoundingShift + 127;  // Leaves the exponent's field in the low bits.
    Floats power[Ways];
    Floats series[Ways];
    unrolled<Ways>([&](int i) {
      const Floats bounded = B::larger(B::splat(-88.0F), x[i]);
      const Floats shifted = Isa::multiply_add(bounded, B::splat(math::kLog2E), B::splat(kShift));
      const Floats n = shifted - kShift;
      x[i] = Isa::multiply_add(n, B::splat(-math::kLn2Low), Isa::multiply_add(n, B::splat(-math::kLn2High), bounded));
      power[i] = reinterpret_cast<Floats>(bits(shifted) << 23);
    });
    // A minimax fit of (exp(r) - 1) / r.
    polynomial(x, {1.39465838e-3F, 8.36666254e-3F, 4.16662802e-2F, 0.166665424F, 0.5F, 1.0F}, series);
    unrolled<Ways>([&](int i) { x[i] = Isa::multiply_add(series[i] * x[i], power[i], power[i] - less); });
  }

 private:
  // What is left after the whole groups goes through a copy.
  template <class Function>
  static void map_groups(const float* from, float* to, int64_t count, Function function) {
    constexpr int64_t kCount = kWays * B::kLanes;
    const auto whole_groups = [&](const float* source, float* target, int64_t end) __attribute__((noinline, flatten)) {
      for (int64_t first = 0; first < end; first += kCount) {
        Group x;
        unrolled<kWays>([&](int i) { x[i] = B::template read<Floats>(source + first + i * B::kLanes); });
        function(x);
        unrolled<kWays>([&](int i) { B::write(target + first + i * B::kLanes, x[i]); });
      }
    };
    const int64_t whole = count / kCount * kCount;
    whole_groups(from, to, whole);
    if (whole == count) return;
    float rest[kCount] = {};
    std::memcpy(rest, from + whole, (count - whole) * sizeof(float));
    whole_groups(rest, rest, kCount);
    std::memcpy(to + whole, rest, (count - whole) * sizeof(float));
  }

  static Unsigned bits(Floats x) { return reinterpret_cast<Unsigned>(x); }
  static Floats size_of(Floats x) { return reinterpret_cast<Floats>(bits(x) & 0x7FFFFFFF); }
  static Floats with_sign_of(Floats x, Floats y) {
    return reinterpret_cast<Floats>(bits(size_of(y)) | (bits(x) & 0x80000000));
  }

  // Horner's rule, with the highest term first.
  template <int Ways, size_t Terms>
  [[gnu::always_inline]] static void polynomial(const Floats (&x)[Ways], const float (&terms)[Terms],
                                                Floats (&y)[Ways]) {
    unrolled<Ways>([&](int i) { y[i] = B::splat(terms[0]); });
    unrolled<Terms - 1>([&](int term) {
      unrolled<Ways>([&](int i) { y[i] = Isa::multiply_add(y[i], x[i], B::splat(terms[term + 1])); });
    });
  }

  [[gnu::always_inline]] static void sigmoid(Group& x) {
    Group small;
    unrolled<kWays>([&](int i) { small[i] = -size_of(x[i]); });
    exp_less(small, 0);
    unrolled<kWays>([&](int i) { x[i] = (x[i] < 0 ? small[i] : B::splat(1.0F)) / (1 + small[i]); });
  }

  [[gnu::always_inline]] static void tanh(Group& x) {
    Group less_one;
    unrolled<kWays>([&](int i) { less_one[i] = -2 * size_of(x[i]); });
    exp_less(less_one, 1);
    unrolled<kWays>([&](int i) { x[i] = with_sign_of(x[i], less_one[i] / (2 + less_one[i])); });
  }

  [[gnu::always_inline]] static void erf(Group& x) {
    Group size;
    Group exponent;
    unrolled<kWays>([&](int i) { size[i] = B::smaller(B::splat(4.0F), size_of(x[i])); });  // There erf rounds to 1.
    // A minimax fit of log(erfc(x)) / x.
    polynomial(size,
               {-4.07031858e-5F, 3.80964974e-4F, -1.25164281e-3F, -2.05864487e-4F, 1.93218253e-2F, -0.10281445F,
                -0.636616491F, -1.12837921F},
               exponent);
    unrolled<kWays>([&](int i) { exponent[i] *= size[i]; });
    exp_less(exponent, 1);
    unrolled<kWays>([&](int i) { x[i] = with_sign_of(x[i], exponent[i]); });
  }

  [[gnu::always_inline]] static void silu(Group& x) {
    Group gate;
    unrolled<kWays>([&](int i) { gate[i] = x[i]; });
    sigmoid(gate);
    unrolled<kWays>([&](int i) { x[i] *= gate[i]; });
  }

  template <bool ByTanh>
  [[gnu::always_inline]] static void gelu(Group& x) {
    constexpr auto kInverseRoot2 = static_cast<float>(1 / std::numbers::sqrt2);
    constexpr auto kRoot2OverPi = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    Group y;
    unrolled<kWays>(
        [&](int i) { y[i] = ByTanh ? kRoot2OverPi * (x[i] + 0.044715F * x[i] * x[i] * x[i]) : x[i] * kInverseRoot2; });
    ByTanh ? tanh(y) : erf(y);
    unrolled<kWays>([&](int i) { x[i] = 0.5F * x[i] * (1 + y[i]); });
  }

  // Adding a number whose last bit is half precision's last makes the CPU round there.
  static float halve(float x) {
    const float size = std::abs(x);
    const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(size) & 0x7F800000);
    const float shift = B::smaller(B::larger(power, 0x1p-14F), 0x1p16F) * 0x1p13F;
    const float rounded = (size + shift) - shift;
    return std::copysign(rounded >= 0x1p16F ? math::kInfinity : rounded, x);
  }
};

}  // namespace npuc::kernels::simd
