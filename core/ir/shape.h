#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace npuc {

using Ints = std::vector<int64_t>;
using Shape = Ints;  // Always static. Empty for a scalar; a dimension may be 0.

inline constexpr int64_t kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;

// Fails on a negative dimension, or past the limits above.
void check_shape(const Shape& shape);

// Fails on overflow.
int64_t element_count(std::span<const int64_t> shape);

// Row-major, in elements.
Ints strides_of(const Shape& shape);

// NumPy's rule. Fails if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

// With ones in front.
Shape padded_to_rank(const Shape& shape, int64_t rank);

// "[1,3,224,224]"
std::string to_string(const Ints& values);

// A permutation is as in Transpose: axis i of the result is axis permutation[i] of the source.
Ints identity_permutation(int64_t rank);
bool is_permutation(const Ints& permutation);
bool is_identity(const Ints& permutation);
Ints inverse(const Ints& permutation);
Ints permuted(const Ints& values, const Ints& permutation);  // Also composes: first `values`, then `permutation`.
Ints moving_axis(int64_t rank, int64_t from, int64_t to);    // The other axes keep their order.

// Whether the Transpose leaves every element where it is, because it moves only axes of size 1.
bool keeps_memory_order(const Shape& shape, const Ints& permutation);

}  // namespace npuc
