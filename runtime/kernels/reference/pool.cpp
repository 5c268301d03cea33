#include "core/ir/ops/pool.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/sliding.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

using Pool = ops::Pool;

// Folds each window, channel by channel, and passes finish(offset of the result, total, number of taps that count).
template <class T, class Total, class Step, class Finish>
void fold_windows(const Pool& op, const Call& call, const T* values, Total first, Step step, Finish finish) {
  const Sliding sliding(op.window, op.kernel, call.input().shape(), call.output().shape());
  const int64_t channels = call.input().shape().back();
  std::vector<Sliding::Tap> taps;
  std::vector<Total> totals(channels);
  for (int64_t position = 0; position < sliding.positions(); ++position) {
    sliding.taps_at(position, taps);
    std::fill(totals.begin(), totals.end(), first);
    for (const Sliding::Tap& tap : taps) {
      for (int64_t c = 0; c < channels; ++c) totals[c] = step(totals[c], values + tap.pixel * channels + c);
    }
    // A dilated window may step over the whole image.
    const int64_t count =
        std::max<int64_t>(1, op.count_include_pad ? sliding.padded_taps_at(position) : std::ssize(taps));
    for (int64_t c = 0; c < channels; ++c) finish(position * channels + c, totals[c], count);
  }
}

// From an offset into the channels-last input to what ONNX reports.
int64_t reported_index(int64_t offset, const Shape& shape, Pool::Indices order) {
  const int64_t channels = shape.back();
  const int64_t area = element_count(shape) / shape[0] / channels;
  int64_t spatial = offset / channels % area;
  if (order == Pool::Indices::kColumnMajor) {
    int64_t rest = std::exchange(spatial, 0);
    for (size_t axis = shape.size() - 2; axis >= 1; rest /= shape[axis--]) {
      spatial = spatial * shape[axis] + rest % shape[axis];
    }
  }
  return (offset / channels / area * channels + offset % channels) * area + spatial;
}

template <class T>
void max_pool(const Pool& op, const Call& call) {
  const TensorType& type = *call.output().type;
  const Elements<T> values(call.input());
  T lowest = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity() : 0;
  if (is_signed_integer(type.dtype))
    lowest = static_cast<T>(static_cast<int64_t>(~uint64_t{0} << (8 * size_of(type.dtype) - 1)));
  if (type.encoding) lowest = static_cast<T>(type.encoding->min());

  std::vector<T> results(type.elements());
  fold_windows(
      op, call, values.data(), lowest, [](T best, const T* x) { return maximum(best, *x); },
      [&](int64_t offset, T best, int64_t /*unused*/) { results[offset] = best; });
  store(results.data(), call.output());
  if (op.indices == Pool::Indices::kNone) return;

  fold_windows(
      op, call, values.data(), static_cast<const T*>(nullptr),
      [](const T* best, const T* x) { return !best || *x > *best || (is_nan(*x) && !is_nan(*best)) ? x : best; },
      [&](int64_t offset, const T* best, int64_t /*unused*/) {
        call.output(1).as<int64_t>()[offset] =
            best ? reported_index(best - values.data(), call.input().shape(), op.indices) : -1;
      });
}

void pool(const Pool& op, const Call& call) {
  if (op.kind == Pool::Kind::kMax) {
    visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) {
      if constexpr (!std::is_same_v<T, double>) max_pool<T>(op, call);
    });
    return;
  }
  const auto* values = call.input().as<float>();
  auto* results = call.output().as<float>();
  if (op.kind == Pool::Kind::kAverage) {
    fold_windows(
        op, call, values, 0.0, [](double sum, const float* x) { return sum + *x; },
        [&](int64_t offset, double sum, int64_t count) {
          results[offset] = static_cast<float>(sum / static_cast<double>(count));
        });
    return;
  }
  const auto p = static_cast<double>(op.p);
  fold_windows(
      op, call, values, 0.0, [&](double sum, const float* x) { return sum + std::pow(double{std::abs(*x)}, p); },
      [&](int64_t offset, double sum, int64_t /*unused*/) {
        results[offset] = static_cast<float>(std::pow(sum, 1 / p));
      });
}

bool integer_pool(const Pool& op, const Call& call) {
  const float scale = call.input().type->encoding->scale[0];
  const Quantizer output = Quantizer::of(*call.output().type->encoding);
  if (op.kind != Pool::Kind::kAverage || !std::isfinite(average_multiplier(scale, output.scale, 1))) return false;
  std::vector<float> steps(call.output().type->elements());
  fold_windows(
      op, call, centered_values(call.input()).data(), int64_t{0},
      [](int64_t sum, const int32_t* x) { return sum + *x; },
      [&](int64_t offset, int64_t sum, int64_t count) {
        steps[offset] = static_cast<float>(sum) * average_multiplier(scale, output.scale, count);
      });
  store_steps(steps.data(), output, call.output());
  return true;
}

}  // namespace

void add_pool(Kernels& kernels) {
  kernels.plain.add(pool);
  kernels.integer.add(integer_pool);
}

}  // namespace npuc::kernels::reference
