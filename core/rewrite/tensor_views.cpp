#include "core/rewrite/tensor_views.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/ir/axis_change.h"

namespace npuc {
namespace {

// Copies in square tiles over the axis that is contiguous in the result and the one that is longest among the rest, so
// that large weights stay in cache.
template <class T>
void copy_transposed(const T* from, T* to, const Shuffle& shuffle) {
  constexpr int64_t kTile = 32;
  Shape sizes = permuted(shuffle.shape, shuffle.permutation);
  const Ints from_strides = permuted(strides_of(shuffle.shape), shuffle.permutation);
  const Ints to_strides = strides_of(sizes);
  const int64_t last = std::ssize(sizes) - 1;
  const int64_t tiled = std::max_element(sizes.begin(), sizes.end() - 1) - sizes.begin();
  const int64_t rows = std::exchange(sizes[tiled], 1);
  const int64_t columns = std::exchange(sizes[last], 1);
  const int64_t planes = element_count(sizes);

  for (int64_t row_start = 0; row_start < rows; row_start += kTile) {
    const int64_t row_end = std::min(row_start + kTile, rows);
    for (int64_t plane = 0; plane < planes; ++plane) {
      const T* source = from;
      T* target = to;
      for (int64_t axis = last, rest = plane; axis >= 0; rest /= sizes[axis--]) {
        source += rest % sizes[axis] * from_strides[axis];
        target += rest % sizes[axis] * to_strides[axis];
      }
      for (int64_t column_start = 0; column_start < columns; column_start += kTile) {
        const int64_t column_end = std::min(column_start + kTile, columns);
        for (int64_t row = row_start; row < row_end; ++row) {
          for (int64_t column = column_start; column < column_end; ++column) {
            target[row * to_strides[tiled] + column] = source[row * from_strides[tiled] + column * from_strides[last]];
          }
        }
      }
    }
  }
}

template <size_t kSize>
void copy_elements(const Tensor& from, const MutableBuffer& to, const Shuffle& shuffle) {
  using Element = std::array<std::byte, kSize>;
  copy_transposed(reinterpret_cast<const Element*>(from.data.data()), reinterpret_cast<Element*>(to.data()), shuffle);
}

}  // namespace

Shuffle coalesced(const Shape& shape, const Ints& permutation) {
  Ints position(shape.size());  // Among the axes that are not of size 1.
  for (size_t axis = 1; axis < shape.size(); ++axis)
    position[axis] = position[axis - 1] + (shape[axis - 1] != 1 ? 1 : 0);

  std::vector<std::pair<int64_t, int64_t>> runs;  // The first position and the size of each, in the result's order.
  int64_t previous = -2;
  for (const int64_t axis : permutation) {
    if (shape[axis] == 1) continue;
    if (position[axis] != previous + 1) runs.emplace_back(position[axis], 1);
    runs.back().second *= shape[axis];
    previous = position[axis];
  }
  std::vector<std::pair<int64_t, int64_t>> in_source_order = runs;
  std::sort(in_source_order.begin(), in_source_order.end());

  Shuffle result;
  for (size_t i = 0; i < runs.size(); ++i) {
    result.shape.push_back(in_source_order[i].second);
    result.permutation.push_back(std::find(in_source_order.begin(), in_source_order.end(), runs[i]) -
                                 in_source_order.begin());
  }
  return result;
}

Tensor transposed(const Tensor& tensor, const Ints& permutation) {
  const TensorType type = AxisChange::permutation(permutation).apply(tensor.type);
  if (type.elements() == 0 || keeps_memory_order(tensor.type.shape, permutation)) return {type, tensor.data};
  const Shuffle shuffle = coalesced(tensor.type.shape, permutation);
  MutableBuffer data(type.bytes());
  // clang-format off
  switch (size_of(type.dtype)) {
    case 1: copy_elements<1>(tensor, data, shuffle); break;
    case 2: copy_elements<2>(tensor, data, shuffle); break;
    case 4: copy_elements<4>(tensor, data, shuffle); break;
    default: copy_elements<8>(tensor, data, shuffle); break;
  }
  // clang-format on
  return {type, std::move(data).freeze()};
}

std::optional<Tensor> reshaped(const Tensor& tensor, const Shape& shape) {
  TensorType type{tensor.type.dtype, shape};
  if (tensor.type.encoding) {
    type.encoding = reshaped(*tensor.type.encoding, tensor.type.shape, shape);
    if (!type.encoding) return std::nullopt;
  }
  return Tensor{std::move(type), tensor.data};
}

}  // namespace npuc
