#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "core/ir/shape.h"

namespace npuc::calibrate {

// The lines of a tensor along one axis, as a Softmax takes them.
class Rows {
 public:
  Rows(const Shape& shape, int64_t axis)
      : length_(shape[axis]),
        stride_(strides_of(shape)[axis]),
        count_(length_ > 0 ? element_count(shape) / length_ : 0) {}

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  int64_t offset(int64_t row, int64_t position) const {
    return (row / stride_ * length_ + position) * stride_ + row % stride_;
  }

  float peak(const std::vector<float>& values, int64_t row) const {
    float result = -std::numeric_limits<float>::infinity();
    for (int64_t i = 0, at = offset(row, 0); i < length_; ++i, at += stride_) result = std::max(result, values[at]);
    return result;
  }

 private:
  int64_t length_;
  int64_t stride_;
  int64_t count_;
};

}  // namespace npuc::calibrate
