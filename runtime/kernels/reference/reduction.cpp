#include "core/ir/ops/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

using ReduceKind = ops::Reduce::Kind;

// A copy in which each set to reduce is a row.
template <class T>
std::vector<T> as_rows(const T* values, const Shape& shape, const Ints& axes) {
  Ints order = identity_permutation(std::ssize(shape));
  std::erase_if(order, [&](int64_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); });
  order.insert(order.end(), axes.begin(), axes.end());
  std::vector<T> rows(element_count(shape));
  copy_strided(values, permuted(strides_of(shape), order), permuted(shape, order), sizeof(T), rows.data());
  return rows;
}

// The maximum or minimum of an empty set.
template <class T>
T limit_of(DataType dtype, bool lowest) {
  if constexpr (std::is_floating_point_v<T>) return lowest ? -math::kInfinity : math::kInfinity;
  return visit_dtype(dtype, [&]<class Stored>(Stored /*unused*/) {
    return static_cast<T>(lowest ? std::numeric_limits<Stored>::lowest() : std::numeric_limits<Stored>::max());
  });
}

template <class T>
T log_of(double x) {
  return static_cast<T>(std::is_same_v<T, float> ? math::log(static_cast<float>(x)) : std::log(x));
}

template <class T>
T log_sum_exp(std::span<const T> set) {
  const T largest = std::accumulate(set.begin(), set.end(), T{-math::kInfinity}, maximum<T>);
  if (!std::isfinite(largest)) return largest;
  double sum = 0;
  for (const T x : set)
    sum += std::is_same_v<T, float> ? math::exp(static_cast<float>(x - largest)) : std::exp(x - largest);
  return largest + log_of<T>(sum);
}

// Floats are summed in double, from first to last.
template <class T>
T reduce_set(ReduceKind kind, std::span<const T> set, DataType dtype) {
  using Sum = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const auto fold = [&](Sum first, auto step) { return std::accumulate(set.begin(), set.end(), first, step); };
  const auto sum = [&] { return fold(0, [](Sum total, Sum x) { return add(total, x); }); };
  const auto squares = [&] { return fold(0, [](Sum total, Sum x) { return add(total, multiply(x, x)); }); };
  if constexpr (std::is_floating_point_v<T>) {
    if (kind == ReduceKind::kL2) return static_cast<T>(std::sqrt(squares()));
    if (kind == ReduceKind::kLogSum) return log_of<T>(sum());
    if (kind == ReduceKind::kLogSumExp) return log_sum_exp(set);
  } else if (kind == ReduceKind::kMean && set.empty()) {
    return 0;
  } else if (dtype == DataType::kInt32 && kind == ReduceKind::kSumSquare) {
    check_int32(std::accumulate(set.begin(), set.end(), 0.0, [](double total, double x) { return total + x * x; }));
  } else if (dtype == DataType::kInt32 && kind == ReduceKind::kProd &&
             std::find(set.begin(), set.end(), 0) == set.end()) {
    check_int32(std::accumulate(set.begin(), set.end(), 1.0, [](double total, double x) { return total * x; }));
  }
  // clang-format off
  switch (kind) {
    case ReduceKind::kMean: return static_cast<T>(sum() / static_cast<Sum>(set.size()));
    case ReduceKind::kMax: return static_cast<T>(fold(limit_of<Sum>(dtype, true), [](Sum a, Sum b) { return maximum(a, b); }));
    case ReduceKind::kMin: return static_cast<T>(fold(limit_of<Sum>(dtype, false), [](Sum a, Sum b) { return minimum(a, b); }));
    case ReduceKind::kProd: return static_cast<T>(fold(1, [](Sum a, Sum b) { return multiply(a, b); }));
    case ReduceKind::kL1: return static_cast<T>(fold(0, [](Sum total, Sum x) { return add(total, magnitude(x)); }));
    case ReduceKind::kSumSquare: return static_cast<T>(squares());
    default: return static_cast<T>(sum());
  }
  // clang-format on
}

void reduce(const ops::Reduce& op, const Call& call) {
  const DataType dtype = call.input().type->dtype;
  visit_wide(dtype, [&]<class T>(T /*unused*/) {
    const std::vector<T> rows = as_rows(Elements<T>(call.input()).data(), call.input().shape(), op.axes);
    std::vector<T> results(call.output().type->elements());
    const size_t size = rows.size() / results.size();
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = reduce_set(op.kind, std::span(rows).subspan(i * size, size), dtype);
    }
    store(results.data(), call.output());
  });
}

bool integer_reduce(const ops::Reduce& op, const Call& call) {
  const int64_t size = call.input().type->elements() / call.output().type->elements();
  if ((op.kind != ReduceKind::kSum && op.kind != ReduceKind::kMean) || size == 0) return false;
  const Quantizer output = Quantizer::of(*call.output().type->encoding);
  const float multiplier =
      average_multiplier(call.input().type->encoding->scale[0], output.scale, op.kind == ReduceKind::kMean ? size : 1);
  if (!std::isfinite(multiplier)) return false;

  const std::vector<int32_t> rows = as_rows(centered_values(call.input()).data(), call.input().shape(), op.axes);
  Ints stored;
  for (auto row = rows.begin(); row != rows.end(); row += size) {
    stored.push_back(output.requantize(std::accumulate(row, row + size, int64_t{0}), multiplier));
  }
  store(stored.data(), call.output());
  return true;
}

// A strict order in which NaN is above everything, as in NumPy's sort.
template <class T>
bool is_below(T a, T b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

// As in NumPy, a NaN wins both ArgMax and ArgMin.
void arg_reduce(const ops::ArgReduce& op, const Call& call) {
  const AroundAxis around = AroundAxis::of(call.input().shape(), op.axis);
  Ints indices(around.lines(), 0);
  visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) {
    const Elements<T> values(call.input());
    const auto beats = [&](T a, T b) { return (op.largest ? a > b : a < b) || (is_nan(a) && !is_nan(b)); };
    for (int64_t line = 0; line < around.lines(); ++line) {
      const T* first = values.data() + around.start_of(line);
      for (int64_t i = 1; i < around.length; ++i) {
        const T best = first[indices[line] * around.inner];
        const T candidate = first[i * around.inner];
        if (op.last_index ? !beats(best, candidate) : beats(candidate, best)) indices[line] = i;
      }
    }
  });
  store(indices.data(), call.output());
}

void top_k(const ops::TopK& op, const Call& call) {
  const AroundAxis from = AroundAxis::of(call.input().shape(), op.axis);
  const AroundAxis to = AroundAxis::of(call.output().shape(), op.axis);
  visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) {
    const Elements<T> values(call.input());
    std::vector<T> chosen(call.output().type->elements());
    Ints indices(chosen.size());
    for (int64_t line = 0; line < from.lines(); ++line) {
      const auto at = [&, first = values.data() + from.start_of(line)](int64_t i) { return first[i * from.inner]; };
      Ints order = identity_permutation(from.length);
      std::partial_sort(order.begin(), order.begin() + op.k, order.end(), [&](int64_t a, int64_t b) {
        if (is_below(at(a), at(b))) return !op.largest;
        return is_below(at(b), at(a)) ? op.largest : a < b;
      });
      for (int64_t i = 0; i < op.k; ++i) {
        chosen[to.start_of(line) + i * to.inner] = at(order[i]);
        indices[to.start_of(line) + i * to.inner] = order[i];
      }
    }
    store(chosen.data(), call.output(0));
    store(indices.data(), call.output(1));
  });
}

// Each partial sum is rounded to the tensor's own type, as NumPy's are.
void cumulative_sum(const ops::CumSum& op, const Call& call) {
  const AroundAxis around = AroundAxis::of(call.input().shape(), op.axis);
  visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) {
    const Elements<T> values(call.input());
    std::vector<T> results(call.output().type->elements());
    for (int64_t line = 0; line < around.lines(); ++line) {
      const int64_t start = around.start_of(line);
      T sum = 0;
      for (int64_t i = 0; i < around.length; ++i) {
        const int64_t offset = start + (op.reverse ? around.length - 1 - i : i) * around.inner;
        const T before = sum;
        sum = add(sum, values[offset]);
        results[offset] = op.exclusive ? before : sum;
      }
    }
    store(results.data(), call.output());
  });
}

}  // namespace

void add_reduction(Kernels& kernels) {
  kernels.plain.add(reduce);
  kernels.plain.add(arg_reduce);
  kernels.plain.add(top_k);
  kernels.plain.add(cumulative_sum);
  kernels.integer.add(integer_reduce);
}

}  // namespace npuc::kernels::reference
