#include <algorithm>
#include <cmath>

#include "core/ir/ops/elementwise.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

// ONNX leaves an integer division by zero undefined. Here the quotient and the remainder are 0, as in NumPy.
namespace npuc::kernels::reference {
namespace {

using BinaryKind = ops::Binary::Kind;

template <class T>
bool is_minus_one(T x) {
  return is_negative(x) && x == static_cast<T>(-1);
}

template <class T>
T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (is_minus_one(b)) return subtract(T{0}, a);
  }
  return a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (is_negative(exponent) && magnitude(base) != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base = multiply(base, base)) {
      if ((bits & 1) != 0) result = multiply(result, base);
    }
    return result;
  } else {
    // In double and rounded once, so that the last bit of a C library does not show.
    return exponent == 2 ? base * base : static_cast<T>(std::pow(double{base}, double{exponent}));
  }
}

template <class T>
void compute_binary(BinaryKind kind, const Call& call) {
  const OutputView& result = call.output();
  const int64_t count = result.type->elements();
  const Elements<T> left(call.input(0), result.shape());
  const Elements<T> right(call.input(1), result.shape());
  for (int64_t i = 0; kind == BinaryKind::kPow && result.type->dtype == DataType::kInt32 && i < count; ++i) {
    if (right[i] > 0) check_int32(std::round(std::pow(static_cast<double>(left[i]), static_cast<double>(right[i]))));
  }
  const auto map = [&](auto function) {
    using Result = decltype(function(T{}, T{}));
    const bool in_place = result.type->dtype == dtype_of<Result>();
    std::vector<T> wide(in_place ? 0 : count);
    std::transform(left.data(), left.data() + count, right.data(),
                   in_place ? result.as<Result>() : reinterpret_cast<Result*>(wide.data()), function);
    if (!in_place) store(wide.data(), result);
  };
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd: return map([](T a, T b) { return add(a, b); });
    case BinaryKind::kSub: return map([](T a, T b) { return subtract(a, b); });
    case BinaryKind::kMul: return map([](T a, T b) { return multiply(a, b); });
    case BinaryKind::kDiv: return map([](T a, T b) { return divide(a, b); });
    case BinaryKind::kPow: return map([](T a, T b) { return power(a, b); });
    case BinaryKind::kMax: return map([](T a, T b) { return maximum(a, b); });
    case BinaryKind::kMin: return map([](T a, T b) { return minimum(a, b); });
    case BinaryKind::kMod: return map([](T a, T b) { return floored_remainder(a, b); });
    case BinaryKind::kFMod: return map([](T a, T b) { return truncated_remainder(a, b); });
    case BinaryKind::kPrelu: return map([](T a, T b) { return is_negative(a) ? multiply(a, b) : a; });
    case BinaryKind::kEqual: return map([](T a, T b) { return a == b; });
    case BinaryKind::kXor:
    case BinaryKind::kNotEqual: return map([](T a, T b) { return a != b; });
    case BinaryKind::kGreater: return map([](T a, T b) { return a > b; });
    case BinaryKind::kGreaterEqual: return map([](T a, T b) { return a >= b; });
    case BinaryKind::kLess: return map([](T a, T b) { return a < b; });
    case BinaryKind::kLessEqual: return map([](T a, T b) { return a <= b; });
    case BinaryKind::kAnd: return map([](T a, T b) { return a != 0 && b != 0; });
    case BinaryKind::kOr: return map([](T a, T b) { return a != 0 || b != 0; });
  }
  // clang-format on
}

void binary(const ops::Binary& op, const Call& call) {
  visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) { compute_binary<T>(op.kind, call); });
}

void expand_into(const InputView& input, const Shape& shape, std::byte* to) {
  copy_strided(input.data, broadcast_strides(input.shape(), std::ssize(shape)), shape, size_of(input.type->dtype), to);
}

void select(const ops::Select& /*unused*/, const Call& call) {
  const OutputView& result = call.output();
  const int64_t size = size_of(result.type->dtype);
  std::vector<std::byte> condition(result.type->elements());
  std::vector<std::byte> if_true(result.type->bytes());
  expand_into(call.input(0), result.shape(), condition.data());
  expand_into(call.input(1), result.shape(), if_true.data());
  expand_into(call.input(2), result.shape(), result.data);
  for (int64_t i = 0; i < std::ssize(condition); ++i) {
    if (condition[i] != std::byte{0}) copy_bytes(&if_true[i * size], size, result.data + i * size);
  }
}

}  // namespace

void add_binary(Kernels& kernels) {
  kernels.plain.add(binary);
  kernels.plain.add(select);
}

}  // namespace npuc::kernels::reference
