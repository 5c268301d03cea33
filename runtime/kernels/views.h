#pragma once

#include <cstddef>
#include <span>

#include "core/ir/tensor_type.h"

namespace npuc::kernels {

// Row-major elements that someone else owns, aligned for their type. `data` may be null if there are none.
struct InputView {
  const TensorType* type;
  const std::byte* data;

  const Shape& shape() const { return type->shape; }

  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(data);
  }
};

struct OutputView {
  const TensorType* type;
  std::byte* data;

  const Shape& shape() const { return type->shape; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

}  // namespace npuc::kernels
