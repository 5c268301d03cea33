#pragma once

#include <type_traits>
#include <vector>

#include "runtime/kernels/quantized.h"
#include "runtime/kernels/views.h"

// Reading and writing elements of any type. Arithmetic is done in four wide types only, which keeps the kernels few:
// an integer result that is narrowed wraps just as narrow arithmetic would. The exception is int32: see check_int32().
namespace npuc::kernels::reference {

// Calls visit(T{}) with float, double, uint64_t, or int64_t for bool and all other integers.
template <class Visit>
void visit_wide(DataType dtype, Visit visit) {
  if (dtype == DataType::kFloat32) {
    visit(float{});
  } else if (dtype == DataType::kFloat64) {
    visit(double{});
  } else if (dtype == DataType::kUInt64) {
    visit(uint64_t{});
  } else {
    visit(int64_t{});
  }
}

// The stored elements as a wide type, broadcast if a shape is given. It copies only if it must.
template <class T>
class Elements {
 public:
  explicit Elements(const InputView& view) : Elements(view, view.shape()) {}
  Elements(const InputView& view, const Shape& shape);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;

  const T* data() const { return data_; }
  T operator[](int64_t index) const { return data_[index]; }

 private:
  std::vector<T> copy_;
  const T* data_;
};

// The NPU holds a model's int64 tensors as int32, so there an overflow is an error, or it would be a wrong number.
// A result that may have wrapped even in 64 bits is checked by an estimate in double.
void check_int32(double value);

// Narrows wide values to the view's type, checking those for int32.
template <class T>
void store(const T* values, const OutputView& view);

// Literally, under any encoding.
void dequantize(const InputView& view, float* reals);
void quantize(const float* reals, const OutputView& view);

// The real values of a float32 tensor, encoded or not, broadcast to a shape.
std::vector<float> reals_of(const InputView& view, const Shape& shape);

// Writes quantizer.store(steps[i]).
void store_steps(const float* steps, const Quantizer& quantizer, const OutputView& view);

// Integers wrap, where C++ would leave the signed ones undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T subtract(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
T multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
T magnitude(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return is_negative(x) ? subtract(T{0}, x) : x;
}

// These two pass NaN on.
template <class T>
T maximum(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <class T>
T minimum(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

// A tensor seen as [outer, length, inner] around one axis.
struct AroundAxis {
  int64_t outer;
  int64_t length;
  int64_t inner;

  static AroundAxis of(const Shape& shape, int64_t axis) {
    return {element_count(std::span(shape).first(axis)), shape[axis],
            element_count(std::span(shape).subspan(axis + 1))};
  }

  // A line is the `length` elements along the axis, which are `inner` apart.
  int64_t lines() const { return outer * inner; }
  int64_t start_of(int64_t line) const { return line / inner * length * inner + line % inner; }
};

}  // namespace npuc::kernels::reference
