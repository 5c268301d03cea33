#include "core/ir/ops/normalization.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

// GroupNorm and LayerNorm alike: the data is [batch, rows, groups, width], and is normalized over rows and width.
struct Norm {
  int64_t rows;
  int64_t groups;
  int64_t width;
  float epsilon;
  bool centers;

  // For each element of the data.
  std::vector<float> gamma;
  std::vector<float> beta;

  int64_t set_size() const { return rows * width; }
  int64_t sets() const { return std::ssize(gamma) / set_size(); }

  template <class Visit>
  void for_each_in(int64_t set, Visit visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t start = ((set / groups * rows + row) * groups + set % groups) * width;
      for (int64_t i = start; i < start + width; ++i) visit(i);
    }
  }
};

Norm with_parameters(Norm norm, const Call& call) {
  norm.gamma = reals_of(call.input(1), call.input().shape());
  norm.beta =
      call.inputs.size() > 2 ? reals_of(call.input(2), call.input().shape()) : std::vector<float>(norm.gamma.size());
  return norm;
}

Norm norm_of(const ops::GroupNorm& op, const Call& call) {
  const Shape& shape = call.input().shape();
  const int64_t rows = element_count(shape) / shape[0] / shape.back();
  return with_parameters({rows, op.groups, shape.back() / op.groups, op.epsilon, true}, call);
}

Norm norm_of(const ops::LayerNorm& op, const Call& call) {
  const int64_t width = element_count(std::span(call.input().shape()).subspan(op.axis));
  return with_parameters({1, 1, width, op.epsilon, !op.rms}, call);
}

template <class NormOp>
void normalize(const NormOp& op, const Call& call) {
  const Norm norm = norm_of(op, call);
  const auto* x = call.input().as<float>();
  auto* y = call.output().as<float>();
  const auto size = static_cast<double>(norm.set_size());
  for (int64_t set = 0; set < norm.sets(); ++set) {
    double sum = 0;
    if (norm.centers) norm.for_each_in(set, [&](int64_t i) { sum += x[i]; });
    const double mean = sum / size;
    double squares = 0;
    norm.for_each_in(set, [&](int64_t i) { squares += (x[i] - mean) * (x[i] - mean); });
    const double factor = 1 / std::sqrt(squares / size + norm.epsilon);
    norm.for_each_in(
        set, [&](int64_t i) { y[i] = static_cast<float>((x[i] - mean) * factor) * norm.gamma[i] + norm.beta[i]; });
  }
}

template <class NormOp>
bool integer_normalize(const NormOp& op, const Call& call) {
  constexpr int64_t kLargestSet = int64_t{1} << 31;  // The sum of squares must fit 63 bits.
  const Norm norm = norm_of(op, call);
  if (norm.set_size() >= kLargestSet) return false;
  const std::vector<int32_t> x = centered_values(call.input());
  std::vector<float> y(x.size());
  for (int64_t set = 0; set < norm.sets(); ++set) {
    int64_t sum = 0;
    int64_t squares = 0;
    norm.for_each_in(set, [&](int64_t i) {
      sum += x[i];
      squares += int64_t{x[i]} * x[i];
    });
    const Moments moments = Moments::of(norm.centers ? sum : 0, squares, norm.set_size(),
                                        call.input().type->encoding->scale[0], norm.epsilon);
    norm.for_each_in(set, [&](int64_t i) { y[i] = moments.normalize(x[i], norm.gamma[i], norm.beta[i]); });
  }
  quantize(y.data(), call.output());
  return true;
}

void batch_norm(const ops::BatchNorm& op, const Call& call) {
  const int64_t channels = call.input().shape().back();
  const auto* beta = call.input(2).as<float>();
  const auto* mean = call.input(3).as<float>();
  std::vector<float> factor(channels);
  for (int64_t c = 0; c < channels; ++c) {
    factor[c] = call.input(1).as<float>()[c] / std::sqrt(call.input(4).as<float>()[c] + op.epsilon);
  }
  for (int64_t start = 0, count = call.input().type->elements(); start < count; start += channels) {
    const float* x = call.input().as<float>() + start;
    float* y = call.output().as<float>() + start;
    for (int64_t c = 0; c < channels; ++c) y[c] = (x[c] - mean[c]) * factor[c] + beta[c];
  }
}

void lp_norm(const ops::LpNorm& op, const Call& call) {
  const AroundAxis around = AroundAxis::of(call.input().shape(), op.axis);
  for (int64_t line = 0; line < around.lines(); ++line) {
    const float* x = call.input().as<float>() + around.start_of(line);
    float* y = call.output().as<float>() + around.start_of(line);
    const int64_t end = around.length * around.inner;
    double sum = 0;
    for (int64_t i = 0; i < end; i += around.inner) sum += op.p == 1 ? std::abs(x[i]) : double{x[i]} * x[i];
    const double norm = op.p == 1 ? sum : std::sqrt(sum);
    for (int64_t i = 0; i < end; i += around.inner) y[i] = norm == 0 ? 0 : static_cast<float>(x[i] / norm);
  }
}

void lrn(const ops::Lrn& op, const Call& call) {
  const int64_t channels = call.input().shape().back();
  for (int64_t start = 0, count = call.input().type->elements(); start < count; start += channels) {
    const float* x = call.input().as<float>() + start;
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t last = std::min(channels - 1, c + op.size / 2);
      double squares = 0;
      for (int64_t i = std::max<int64_t>(0, c - (op.size - 1) / 2); i <= last; ++i) squares += double{x[i]} * x[i];
      const double base = op.bias + op.alpha * squares / static_cast<double>(op.size);
      call.output().as<float>()[start + c] = static_cast<float>(x[c] / std::pow(base, double{op.beta}));
    }
  }
}

}  // namespace

void add_normalization(Kernels& kernels) {
  kernels.plain.add(batch_norm);
  kernels.plain.add(normalize<ops::GroupNorm>);
  kernels.plain.add(normalize<ops::LayerNorm>);
  kernels.plain.add(lp_norm);
  kernels.plain.add(lrn);
  kernels.integer.add(integer_normalize<ops::GroupNorm>);
  kernels.integer.add(integer_normalize<ops::LayerNorm>);
}

}  // namespace npuc::kernels::reference
