#include "runtime/kernels/reference/strided.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace npuc::kernels::reference {
namespace {

template <int64_t kSize>
void copy_row(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  if (stride == 1) {
    std::memcpy(to, from, count * kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, from + i * stride * kSize, kSize);
}

auto row_copier(int64_t element_size) {
  if (element_size <= 2) return element_size == 1 ? copy_row<1> : copy_row<2>;
  return element_size == 4 ? copy_row<4> : copy_row<8>;
}

bool is_whole_axis(const Ints& sources, int64_t size) { return std::ssize(sources) == size && is_identity(sources); }

}  // namespace

bool next_position(Ints& position, std::span<const int64_t> shape) {
  for (int64_t axis = std::ssize(position) - 1; axis >= 0; --axis) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

void copy_bytes(const void* from, int64_t size, void* to) {
  if (size > 0) std::memcpy(to, from, size);
}

Ints broadcast_strides(const Shape& shape, int64_t rank) {
  const Shape padded = padded_to_rank(shape, rank);
  Ints strides = strides_of(padded);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

void copy_strided(const void* from, const Ints& strides, const Shape& shape, int64_t element_size, void* to) {
  if (element_count(shape) == 0) return;

  // Neighbouring axes that read on from each other become one, so that rows are long.
  Shape sizes = {1};
  Ints steps = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (sizes.back() == 1 || steps.back() == strides[axis] * shape[axis]) {
      sizes.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }

  const auto copy = row_copier(element_size);
  auto* next = static_cast<std::byte*>(to);
  Ints position(sizes.size() - 1, 0);
  do {
    const int64_t offset = std::inner_product(position.begin(), position.end(), steps.begin(), int64_t{0});
    copy(static_cast<const std::byte*>(from) + offset * element_size, steps.back(), sizes.back(), next);
    next += sizes.back() * element_size;
  } while (next_position(position, sizes));
}

void copy_mapped(const void* from, const Shape& from_shape, std::span<const Ints> sources, const Tensor& fill,
                 void* to) {
  // Trailing axes that stay whole are copied as one row.
  int64_t row = 1;
  while (!sources.empty() && is_whole_axis(sources.back(), from_shape[sources.size() - 1])) {
    row *= std::ssize(sources.back());
    sources = sources.first(sources.size() - 1);
  }
  Shape shape;
  for (const Ints& axis : sources) shape.push_back(std::ssize(axis));
  if (row == 0 || element_count(shape) == 0) return;

  const int64_t element_size = size_of(fill.type.dtype);
  const auto copy = row_copier(element_size);
  const Ints strides = strides_of(from_shape);
  auto* next = static_cast<std::byte*>(to);
  Ints position(shape.size(), 0);
  do {
    int64_t offset = 0;
    bool inside = true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      inside = inside && sources[axis][position[axis]] != kOutside;
      offset += sources[axis][position[axis]] * strides[axis];
    }
    copy(inside ? static_cast<const std::byte*>(from) + offset * element_size : fill.data.data(), inside ? 1 : 0, row,
         next);
    next += row * element_size;
  } while (next_position(position, shape));
}

Tensor element_of(const TensorType& type, float value) {
  return Tensor::from_floats({type.dtype, {}, type.encoding}, std::span(&value, 1));
}

}  // namespace npuc::kernels::reference
