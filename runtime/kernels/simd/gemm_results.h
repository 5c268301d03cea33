#pragma once

#include "runtime/kernels/simd/elementwise.h"

// The last step of a Gemm: from sums to stored results, through its Epilogue.
namespace npuc::kernels::simd {

// Some results in a stripe of panels, or in one panel of it.
struct Part {
  const std::byte* head;
  const int64_t* output_offsets;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

template <class Isa>
class GemmResults {
  using B = Blocks<Isa>;
  using Floats = typename B::Floats;
  using Ints = typename B::Ints;
  using Pair = typename B::template Block<Floats>;

 public:
  // So that their lines arrive while the sums are taken.
  [[gnu::always_inline]] static void prefetch(const Gemm& gemm, const Part& part) {
    constexpr int64_t kLine = 64;
    const Width width = gemm.epilogue->product.width;
    const int64_t size = width == Width::kFloat ? 4 : static_cast<int64_t>(width);
    const auto lines_of = [&](const std::byte* tensor) {
      for (int64_t at = part.first_column * size; at < (part.first_column + part.columns) * size; at += kLine) {
        for (int64_t row = 0; row < part.rows; ++row) __builtin_prefetch(tensor + part.output_offsets[row] + at, 0, 2);
      }
    };
    lines_of(gemm.output);
    if (gemm.epilogue->adds && !gemm.epilogue->addend_repeats) lines_of(gemm.addend);
  }

  // Stores one panel. A row has two vectors of Floats or Ints, or four of doubles. It may spoil them.
  template <class Sums>
  [[gnu::flatten, gnu::noinline]] static void finish(const Gemm& gemm, const Part& part, Sums* sums) {
    if constexpr (std::is_same_v<Sums, Floats>) {
      const Map& activation = gemm.epilogue->activation;
      if (activation.kind != Map::Kind::kConvert) {
        for (int64_t row = 0; part.columns <= B::kLanes && row < part.rows; ++row) sums[2 * row + 1] = Floats{};
        auto* const values = reinterpret_cast<float*>(sums);
        Activations<Isa>::apply(activation, values, values, part.rows * B::kLength);
      }
      finish_as<Width::kFloat>(gemm, part, sums);
    } else if (gemm.epilogue->product.width == Width::kByte) {
      finish_as<Width::kByte>(gemm, part, sums);
    } else {
      finish_as<Width::kShort>(gemm, part, sums);
    }
    if (!std::is_same_v<Sums, Floats> && gemm.epilogue->adds) add_in_place(gemm, part);
  }

  // Adds the addend to quantized products that have been stored. It takes a stripe too.
  [[gnu::noinline]] static void add_in_place(const Gemm& gemm, const Part& part) {
    gemm.epilogue->product.width == Width::kByte ? add_as<Width::kByte>(gemm, part) : add_as<Width::kShort>(gemm, part);
  }

 private:
  template <Width W, class Sums>
  static void finish_as(const Gemm& gemm, const Part part, const Sums* sums) {
    using Codec = typename B::template Codec<W>;
    const Epilogue& epilogue = *gemm.epilogue;
    const Codec codec(epilogue.product);
    const auto clamp_of = [](const Format& format) {
      return [least = B::splat(format.least), most = B::splat(format.most)](Floats x) {
        return W == Width::kFloat ? B::smaller(most, B::larger(least, x)) : x;
      };
    };
    const auto clamp = clamp_of(epilogue.product);
    const auto multipliers = B::template read<Pair>(part.head + kHeadMultipliers * B::kLength);

    // A clamped float, or steps of the product's encoding.
    const auto result = [&](int64_t row, int vector) {
      const Floats multiplier = vector == 0 ? multipliers.low : multipliers.high;
      const int64_t at = 2 * row + vector;
      if constexpr (std::is_same_v<Sums, Floats>) {
        return clamp(sums[at]);
      } else if constexpr (std::is_same_v<Sums, Ints>) {
        return __builtin_convertvector(sums[at], Floats) * multiplier;
      } else {
        return Isa::to_floats(sums[2 * at], sums[2 * at + 1]) * multiplier;
      }
    };
    const auto with_count = [&](auto store) {
      if (part.columns == B::kLength) return store(typename B::Whole{}, 1);
      part.columns > B::kLanes ? store(part.columns, 1) : store(part.columns, 0);
    };
    std::byte* const output = gemm.output + part.first_column * codec.bytes();
    if constexpr (W == Width::kFloat) {
      if (epilogue.adds) {
        const auto clamp_sum = clamp_of(epilogue.sum);
        const std::byte* const addend = gemm.addend + part.first_column * codec.bytes();
        const int64_t addend_mask = epilogue.addend_repeats ? 0 : -1;
        return with_count([&](auto count, int last_vector) {
          for (int64_t row = 0; row < part.rows; ++row) {
            const int64_t at = part.output_offsets[row];
            const Pair other = codec.load(addend + (at & addend_mask), 0, count);
            codec.store(output + at, 0, count, clamp_sum(result(row, 0) + other.low),
                        clamp_sum(result(row, last_vector) + other.high));
          }
        });
      }
    }
    with_count([&](auto count, int last_vector) {
      for (int64_t row = 0; row < part.rows; ++row) {
        codec.store_steps(output + part.output_offsets[row], 0, count, result(row, 0), result(row, last_vector));
      }
    });
  }

  template <Width W>
  [[gnu::flatten]] static void add_as(const Gemm& gemm, const Part part) {
    using Codec = typename B::template Codec<W>;
    const Epilogue& epilogue = *gemm.epilogue;
    const Codec product(epilogue.product);
    const Codec other(epilogue.addend);
    std::byte* const output = gemm.output + part.first_column * product.bytes();
    const std::byte* const addend = gemm.addend + part.first_column * product.bytes();
    const int64_t addend_mask = epilogue.addend_repeats ? 0 : -1;
    int64_t column = 0;
    const auto on_rows = [&](auto add) {
      for (int64_t row = 0; row < part.rows; ++row)
        add(output + part.output_offsets[row], addend + (part.output_offsets[row] & addend_mask));
    };
    const auto on_blocks = [&](auto add) {  // They must not overlap.
      for (; column < part.columns; column += B::kLength) {
        B::for_each(B::smaller(part.columns - column, int64_t{B::kLength}), [&](int64_t /*first*/, auto count) {
          on_rows([&](std::byte* x, const std::byte* y) { add(x, y, count); });
        });
      }
    };
    if (W == Width::kByte && epilogue.shortcut.is_found) {
      const SumShortcut<Isa> sum(epilogue.shortcut);
      for (; column + Isa::kVectorBytes <= part.columns; column += Isa::kVectorBytes) {
        on_rows(
            [&](std::byte* x, const std::byte* y) { B::write(x + column, B::map_bytes(x + column, y + column, sum)); });
      }
      return on_blocks([&](std::byte* x, const std::byte* y, auto count) {
        const auto a = product.load_stored(x, column, count);
        const auto b = other.load_stored(y, column, count);
        B::write_bytes(x + column, B::saturated_bytes(sum(a.low, b.low), sum(a.high, b.high)), count);
      });
    }
    const Codec writer(epilogue.sum);
    on_blocks([&](std::byte* x, const std::byte* y, auto count) {
      const Pair a = product.load(x, column, count);
      const Pair b = other.load(y, column, count);
      writer.store(x, column, count, a.low + b.low, a.high + b.high);
    });
  }
};

}  // namespace npuc::kernels::simd
