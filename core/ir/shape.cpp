#include "core/ir/shape.h"

#include <algorithm>
#include <numeric>

#include "core/support/checked.h"
#include "core/support/text.h"

namespace npuc {

void check_shape(const Shape& shape) {
  require(std::ssize(shape) <= kMaxRank, "a tensor has rank {}; the limit is {}", shape.size(), kMaxRank);
  int64_t count = 1;  // Counts 0 as 1, so that the strides of an empty tensor cannot overflow either.
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative dimension", to_string(shape));
    if (size > kMaxElements / count) fail("the shape {} is over the limit of 2^36 elements", to_string(shape));
    count *= std::max<int64_t>(size, 1);
  }
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, checked_mul);
}

Ints strides_of(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const int64_t rank = std::max(std::ssize(a), std::ssize(b));
  Shape result = padded_to_rank(a, rank);
  const Shape other = padded_to_rank(b, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis]) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), fits);
}

Shape padded_to_rank(const Shape& shape, int64_t rank) {
  Shape result(std::max<int64_t>(rank - std::ssize(shape), 0), 1);
  result.insert(result.end(), shape.begin(), shape.end());
  return result;
}

std::string to_string(const Ints& values) { return "[" + join(values, ",") + "]"; }

Ints identity_permutation(int64_t rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

bool is_permutation(const Ints& permutation) {
  Ints sorted = permutation;
  std::sort(sorted.begin(), sorted.end());
  return is_identity(sorted);
}

bool is_identity(const Ints& permutation) { return permutation == identity_permutation(std::ssize(permutation)); }

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Ints permuted(const Ints& values, const Ints& permutation) {
  Ints result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Ints moving_axis(int64_t rank, int64_t from, int64_t to) {
  Ints permutation = identity_permutation(rank);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return permutation;
}

bool keeps_memory_order(const Shape& shape, const Ints& permutation) {
  int64_t previous = -1;
  for (const int64_t axis : permutation) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

}  // namespace npuc
