#pragma once

#include <span>
#include <vector>

#include "core/ir/shape.h"
#include "core/ir/tensor.h"

// Copies that know only the size of an element. Each fills `to` in row-major order. Strides are in elements.
namespace npuc::kernels::reference {

// A stride may be zero or negative.
void copy_strided(const void* from, const Ints& strides, const Shape& shape, int64_t element_size, void* to);

// The strides that read a tensor as broadcast to a rank.
Ints broadcast_strides(const Shape& shape, int64_t rank);

// Along each axis, position i of the result is position sources[axis][i] of `from`. Where any of them is kOutside, the
// result is `fill`, a single element.
inline constexpr int64_t kOutside = -1;
void copy_mapped(const void* from, const Shape& from_shape, std::span<const Ints> sources, const Tensor& fill,
                 void* to);

// One element with this real value, stored as the type stores it.
Tensor element_of(const TensorType& type, float value);

// As memcpy, but null is fine when there is nothing to copy.
void copy_bytes(const void* from, int64_t size, void* to);

// Steps to the next row-major position. False after the last.
bool next_position(Ints& position, std::span<const int64_t> shape);

}  // namespace npuc::kernels::reference
