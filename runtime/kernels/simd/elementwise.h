#pragma once

#include "runtime/kernels/simd/activations.h"

// Each formula is the reference kernel's, operation for operation.
namespace npuc::kernels::simd {

// The Shortcut of an Add or a Sub, in registers.
template <class Isa>
class SumShortcut {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;

 public:
  explicit SumShortcut(const Shortcut& found) : a_(B::splat(found.a)), b_(B::splat(found.b)), c_(B::splat(found.c)) {}

  Floats operator()(typename B::Ints x, typename B::Ints y) const {
    return Isa::multiply_add(__builtin_convertvector(x, Floats), a_,
                             Isa::multiply_add(__builtin_convertvector(y, Floats), b_, c_));
  }

 private:
  Floats a_;
  Floats b_;
  Floats c_;
};

template <class Isa>
class Elementwise {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  template <Width W>
  using Codec = typename B::template Codec<W>;

 public:
  [[gnu::flatten]] static void map(const Map& map, Source from, Target to, Extent extent) {
    const auto on_vectors = [&](auto function) { map_vectors(map, from, to, extent, function); };
    if (map.input.width == Width::kFloat && map.output.width == Width::kFloat) {
      for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
        Activations<Isa>::apply(map, reinterpret_cast<const float*>(from.data), reinterpret_cast<float*>(to.data),
                                extent.length);
      }
      return;
    }
    const Floats alpha = B::splat(map.alpha);
    const Floats beta = B::splat(map.beta);
    if (map.kind == Map::Kind::kClamp)
      return on_vectors([=](Floats x) { return B::smaller(beta, B::larger(alpha, x)); });
    if (map.kind == Map::Kind::kLeakyRelu) return on_vectors([=](Floats x) { return x < 0 ? alpha * x : x; });
    convert(map, from, to, extent);
  }

  static void combine(const Combine& op, Source a, Source b, Target to, Extent extent) {
    if (op.shortcut.is_found) return by_shortcut(op, a, b, to, extent);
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
    map.input.width == Width::kByte ? map_rows<Width::kByte, Width::kByte>(map, from, to, extent, function)
                                    : map_rows<Width::kShort, Width::kShort>(map, from, to, extent, function);
  }

  static void convert(const Map& map, Source from, Target to, Extent extent) {
    const auto same = [](Floats x) { return x; };
    if (map.input.width == Width::kFloat && map.output.width == Width::kByte) {
      return map_rows<Width::kFloat, Width::kByte>(map, from, to, extent, same);
    }
    map_vectors(map, from, to, extent, same);
  }

  [[gnu::flatten, gnu::noinline]] static void by_shortcut(const Combine& op, Source a, Source b, Target to,
                                                          Extent extent) {
    using Ints = typename B::Ints;
    const Codec<Width::kByte> left(op.a);
    const Codec<Width::kByte> right(op.b);
    const auto on_rows = [&](auto function) {
      for (int64_t row = 0; row < extent.rows; ++row, a.data += a.stride, b.data += b.stride, to.data += to.stride) {
        if (extent.length >= Isa::kVectorBytes) {
          for (int64_t next = 0; next < extent.length; next += Isa::kVectorBytes) {
            const int64_t first = B::smaller(next, extent.length - Isa::kVectorBytes);
            B::write(to.data + first, B::map_bytes(a.data + first, b.data + first, function));
          }
          continue;
        }
        B::for_each(extent.length, [&](int64_t first, auto count) {
          const auto x = left.load_stored(a.data, first, count);
          const auto y = right.load_stored(b.data, first, count);
          B::write_bytes(to.data + first, B::saturated_bytes(function(x.low, y.low), function(x.high, y.high)), count);
        });
      }
    };
    if (op.kind == Combine::Kind::kMul) {
      return on_rows([&, factor = B::splat(op.shortcut.a), zero = B::splat(op.shortcut.c)](Ints x, Ints y) {
        return Isa::multiply_add(left.steps(x) * right.steps(y), factor, zero);
      });
    }
    on_rows(SumShortcut<Isa>(op.shortcut));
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
