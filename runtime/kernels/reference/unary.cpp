#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ir/ops/elementwise.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

using UnaryKind = ops::Unary::Kind;

// Float32 takes our own functions. Float64 is never quantized, so the C library's will do.
using math::erf, math::exp, math::log, math::sigmoid, math::softplus, math::tanh;
double erf(double x) { return std::erf(x); }
double exp(double x) { return std::exp(x); }
double log(double x) { return std::log(x); }
double tanh(double x) { return std::tanh(x); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

template <class T>
T unit_clamp(T x) {
  return std::min(std::max(x, T{0}), T{1});
}

template <class T>
T sign(T x) {
  if (x > 0) return 1;
  return is_negative(x) ? static_cast<T>(-1) : x;
}

// These are computed in double and rounded once, so that the last bit of a C library does not show.
using RareFunction = double (*)(double);
RareFunction rare_function(UnaryKind kind) {
  // clang-format off
  switch (kind) {
    case UnaryKind::kSin: return [](double x) { return std::sin(x); };
    case UnaryKind::kCos: return [](double x) { return std::cos(x); };
    case UnaryKind::kTan: return [](double x) { return std::tan(x); };
    case UnaryKind::kAsin: return [](double x) { return std::asin(x); };
    case UnaryKind::kAcos: return [](double x) { return std::acos(x); };
    case UnaryKind::kAtan: return [](double x) { return std::atan(x); };
    case UnaryKind::kSinh: return [](double x) { return std::sinh(x); };
    case UnaryKind::kCosh: return [](double x) { return std::cosh(x); };
    case UnaryKind::kAsinh: return [](double x) { return std::asinh(x); };
    case UnaryKind::kAcosh: return [](double x) { return std::acosh(x); };
    case UnaryKind::kAtanh: return [](double x) { return std::atanh(x); };
    case UnaryKind::kCeil: return [](double x) { return std::ceil(x); };
    case UnaryKind::kFloor: return [](double x) { return std::floor(x); };
    case UnaryKind::kRound: return [](double x) { return std::nearbyint(x); };
    default: fail("internal error: {} has no kernel on floats", name_of(kind));
  }
  // clang-format on
}

template <class T>
void on_floats(const ops::Unary& op, const Call& call) {
  const auto map = [&](auto function) {
    const auto* values = call.input().as<T>();
    std::transform(values, values + call.input().type->elements(), call.output().as<decltype(function(T{}))>(),
                   function);
  };
  const T alpha = op.alpha;
  const T beta = op.beta;
  constexpr T kHalf = 0.5;
  constexpr auto kInverseRoot2 = static_cast<T>(1 / std::numbers::sqrt2);
  constexpr auto kRoot2OverPi = static_cast<T>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr auto kCubic = static_cast<T>(0.044715);
  // clang-format off
  switch (op.kind) {
    case UnaryKind::kAbs: return map([](T x) { return std::abs(x); });
    case UnaryKind::kNeg: return map([](T x) { return -x; });
    case UnaryKind::kSign: return map([](T x) { return sign(x); });
    case UnaryKind::kExp: return map([](T x) { return exp(x); });
    case UnaryKind::kLog: return map([](T x) { return log(x); });
    case UnaryKind::kSqrt: return map([](T x) { return std::sqrt(x); });
    case UnaryKind::kReciprocal: return map([](T x) { return 1 / x; });
    case UnaryKind::kErf: return map([](T x) { return erf(x); });
    case UnaryKind::kSigmoid: return map([](T x) { return sigmoid(x); });
    case UnaryKind::kTanh: return map([](T x) { return tanh(x); });
    case UnaryKind::kGelu: return map([](T x) { return kHalf * x * (1 + erf(x * kInverseRoot2)); });
    case UnaryKind::kGeluTanh: return map([](T x) { return kHalf * x * (1 + tanh(kRoot2OverPi * (x + kCubic * x * x * x))); });
    case UnaryKind::kHardSwish: return map([](T x) { return x * unit_clamp(x * (T{1} / 6) + kHalf); });
    case UnaryKind::kSoftplus: return map([](T x) { return softplus(x); });
    case UnaryKind::kSoftsign: return map([](T x) { return x / (1 + std::abs(x)); });
    case UnaryKind::kMish: return map([](T x) { return x * tanh(softplus(x)); });
    case UnaryKind::kLeakyRelu: return map([=](T x) { return x < 0 ? alpha * x : x; });
    case UnaryKind::kElu: return map([=](T x) { return x < 0 ? alpha * (exp(x) - 1) : x; });
    case UnaryKind::kCelu: return map([=](T x) { return std::max(x, T{0}) + std::min(alpha * (exp(x / alpha) - 1), T{0}); });
    case UnaryKind::kThresholdedRelu: return map([=](T x) { return x > alpha ? x : T{0}; });
    case UnaryKind::kHardSigmoid: return map([=](T x) { return unit_clamp(alpha * x + beta); });
    case UnaryKind::kSelu: return map([=](T x) { return beta * (x > 0 ? x : alpha * exp(x) - alpha); });
    case UnaryKind::kIsNan: return map([](T x) { return std::isnan(x); });
    case UnaryKind::kIsInf: return map([](T x) { return std::isinf(x); });
    default: return map([function = rare_function(op.kind)](T x) { return static_cast<T>(function(x)); });
  }
  // clang-format on
}

template <class T>
T on_integer(UnaryKind kind, T x) {
  if (kind == UnaryKind::kNot) return x == 0 ? 1 : 0;
  if (kind == UnaryKind::kNeg) return subtract(T{0}, x);
  return kind == UnaryKind::kAbs ? magnitude(x) : sign(x);
}

void unary(const ops::Unary& op, const Call& call) {
  visit_wide(call.input().type->dtype, [&]<class T>(T /*unused*/) {
    if constexpr (std::is_floating_point_v<T>) {
      on_floats<T>(op, call);
    } else {
      const Elements<T> values(call.input());
      std::vector<T> results(call.input().type->elements());
      for (int64_t i = 0; i < std::ssize(results); ++i) results[i] = on_integer(op.kind, values[i]);
      store(results.data(), call.output());
    }
  });
}

void clamp(const ops::Clamp& op, const Call& call) {
  const auto* values = call.input().as<float>();
  std::transform(values, values + call.input().type->elements(), call.output().as<float>(),
                 [bounds = op.bounds](float x) { return bounds.apply(x); });
}

}  // namespace

void add_unary(Kernels& kernels) {
  kernels.plain.add(unary);
  kernels.plain.add(clamp);
}

}  // namespace npuc::kernels::reference
