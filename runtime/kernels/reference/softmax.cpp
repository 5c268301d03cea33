#include <algorithm>

#include "core/ir/ops/reduction.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

// Replaces each line along the axis by what transform(line, results) makes of it.
template <class T, class Transform>
void transform_lines(const T* values, const AroundAxis& around, float* results, Transform transform) {
  std::vector<T> line(around.length);
  std::vector<float> transformed(around.length);
  for (int64_t index = 0; index < around.lines(); ++index) {
    const int64_t start = around.start_of(index);
    for (int64_t i = 0; i < around.length; ++i) line[i] = values[start + i * around.inner];
    transform(line, transformed);
    for (int64_t i = 0; i < around.length; ++i) results[start + i * around.inner] = transformed[i];
  }
}

void softmax(const ops::Softmax& op, const Call& call) {
  const auto transform = [&](const std::vector<float>& line, std::vector<float>& results) {
    const float largest = *std::max_element(line.begin(), line.end());
    std::transform(line.begin(), line.end(), results.begin(), [=](float x) { return math::exp(x - largest); });
    double sum = 0;
    for (const float term : results) sum += term;
    const auto total = static_cast<float>(sum);
    if (op.log) {
      std::transform(line.begin(), line.end(), results.begin(),
                     [=, shift = math::log(total)](float x) { return x - largest - shift; });
    } else {
      for (float& term : results) term /= total;
    }
  };
  transform_lines(call.input().as<float>(), AroundAxis::of(call.input().shape(), op.axis), call.output().as<float>(),
                  transform);
}

bool integer_softmax(const ops::Softmax& op, const Call& call) {
  if (op.log) return false;
  const float scale = call.input().type->encoding->scale[0];
  const Quantizer output = Quantizer::of(*call.output().type->encoding);
  const auto transform = [&](const std::vector<int32_t>& line, std::vector<float>& steps) {
    const int32_t largest = *std::max_element(line.begin(), line.end());
    std::transform(line.begin(), line.end(), steps.begin(),
                   [=](int32_t x) { return softmax_term(x - largest, scale); });
    int64_t total = 0;
    for (const float term : steps) total += softmax_fixed(term);
    const float multiplier = softmax_multiplier(total, output.scale);
    for (float& term : steps) term *= multiplier;
  };
  std::vector<float> steps(call.output().type->elements());
  transform_lines(centered_values(call.input()).data(), AroundAxis::of(call.input().shape(), op.axis), steps.data(),
                  transform);
  store_steps(steps.data(), output, call.output());
  return true;
}

}  // namespace

void add_softmax(Kernels& kernels) {
  kernels.plain.add(softmax);
  kernels.integer.add(integer_softmax);
}

}  // namespace npuc::kernels::reference
