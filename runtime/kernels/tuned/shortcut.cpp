#include "runtime/kernels/tuned/shortcut.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

namespace npuc::kernels::tuned {
namespace {

constexpr int64_t kValues = 256;
constexpr int64_t kLeastCount = 4096;

bool is_unsigned_byte(const Format& format) { return format.width == Width::kByte && format.flip == 0; }

float nudged(double value, int32_t last_bits) {
  const auto nearest = static_cast<float>(value);
  return std::isnormal(nearest) ? std::bit_cast<float>(std::bit_cast<int32_t>(nearest) + last_bits) : nearest;
}

// The results of an op for every first operand, in a row for each second one.
class AllPairs {
 public:
  AllPairs(const Combine& literal, const Microkernels& isa)
      : isa_(isa), firsts_(kValues), seconds_(kValues * kValues), wanted_(kValues * kValues) {
    std::iota(firsts_.begin(), firsts_.end(), 0);
    for (int y = 0; y < kValues; ++y) {
      std::memset(&seconds_[y * kValues], y, kValues);
      compute(literal, y, &wanted_[y * kValues]);
    }
  }

  // A row that has differed is the likeliest to differ again, so it moves to the front.
  bool agree_with(const Combine& op) {
    std::array<uint8_t, kValues> row{};
    for (uint8_t& y : order_) {
      compute(op, y, row.data());
      if (std::memcmp(row.data(), &wanted_[y * kValues], kValues) == 0) continue;
      std::rotate(order_.data(), &y, &y + 1);
      return false;
    }
    return true;
  }

 private:
  void compute(const Combine& op, int64_t y, uint8_t* row) const {
    const auto source = [](const uint8_t* data) { return Source{reinterpret_cast<const std::byte*>(data), 0}; };
    isa_.combine(op, source(firsts_.data()), source(&seconds_[y * kValues]), {reinterpret_cast<std::byte*>(row), 0},
                 {1, kValues});
  }

  const Microkernels& isa_;
  std::vector<uint8_t> firsts_;
  std::vector<uint8_t> seconds_;
  std::vector<uint8_t> wanted_;
  std::vector<uint8_t> order_ = [] {
    std::vector<uint8_t> all(kValues);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }();
};

}  // namespace

Shortcut find_shortcut(const Combine& op, int64_t count, const Microkernels& isa) {
  using enum Combine::Kind;
  if ((op.kind != kAdd && op.kind != kSub && op.kind != kMul) || op.a_repeats || op.b_repeats || count < kLeastCount ||
      !is_unsigned_byte(op.a) || !is_unsigned_byte(op.b) || !is_unsigned_byte(op.output)) {
    return {};
  }
  const bool is_product = op.kind == kMul;
  const double a = double{op.a.scale} * (is_product ? op.b.scale : 1) / op.output.scale;
  const double b = is_product ? 0 : (op.kind == kSub ? -1.0 : 1.0) * op.b.scale / op.output.scale;
  AllPairs pairs(op, isa);
  Combine trial = op;
  for (const int32_t b_bits : {0, 1, -1, 2, -2}) {
    for (const int32_t a_bits : {0, 1, -1, 2, -2}) {
      for (const int32_t c_steps : {0, 1, -1, 2, -2, 3, -3}) {
        Shortcut& shortcut = trial.shortcut = {true, nudged(a, a_bits), nudged(b, b_bits)};
        const double offset = is_product ? 0 : double{shortcut.a} * op.a.zero + double{shortcut.b} * op.b.zero;
        shortcut.c = static_cast<float>(op.output.zero - offset + c_steps * 0x1p-17);
        if (pairs.agree_with(trial)) return shortcut;
      }
    }
    if (is_product) break;
  }
  return {};
}

}  // namespace npuc::kernels::tuned
