#pragma once

#include <random>
#include <string>

#include "core/support/buffer.h"
#include "tests/fuzz/targets.h"

// Changing bytes at random mostly breaks a file's syntax. These change its meaning, and so reach the ops and kernels.
// Each gives nothing if it cannot read the input.
namespace npuc::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int below(size_t count) { return static_cast<int>(random_() % count); }

  template <class List>
  auto pick(const List& list) {
    return *std::next(list.begin(), below(list.size()));
  }

  // Mostly a neighbour or a small number, and sometimes one at which arithmetic overflows.
  int64_t near(int64_t number) {
    if (below(4) > 0) return below(2) == 0 && number > -1000 && number < 1000 ? number + below(5) - 2 : below(9) - 2;
    const auto power = uint64_t{1} << pick(std::array{7, 8, 12, 16, 20, 30, 31, 32, 35, 36, 62, 63});
    return static_cast<int64_t>(below(3) == 0 ? -power : power - below(2));
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    return pick(std::array{0.F, -0.F, 1.F, -1.F, 0.5F, 2.F, 0.01F, 1e-20F, 1e10F, -1e20F, Limits::denorm_min(),
                           Limits::max(), Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
  }

 private:
  std::mt19937 random_;
};

std::string mutated_model(Bytes input, Dice& dice);
std::string mutated_context(Bytes input, Dice& dice);

// The sections that the header names, under a new header.
Buffer with_right_checksums(Bytes context);

}  // namespace npuc::fuzz
