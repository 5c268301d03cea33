#include "validate/measure.h"

#include <algorithm>
#include <cmath>

namespace npuc::validation {

int64_t count_saturated(std::span<const float> values, const Storage& storage) {
  if (!storage.rounds()) return 0;
  constexpr double kLastStepOfHalf = 32;
  const Extent range = storage.range();
  const double step = storage.encoding
                          ? range.width() / static_cast<double>(storage.encoding->max() - storage.encoding->min())
                          : kLastStepOfHalf;
  const double low = range.low - step / 2;
  const double high = range.high + step / 2;
  return std::ranges::count_if(
      values, [&](float value) { return (value < low || value > high) && (storage.encoding || std::isfinite(value)); });
}

Measurement measure(const Models& models, const Layers& layers, std::vector<Tensor> float_inputs,
                    std::span<const Tensor> quantized_inputs) {
  const FloatRun sample(models, std::move(float_inputs));
  Measurement result{std::vector<LayerSums>(layers.all().size()), models.reference.outputs(sample.activations), {}};

  std::vector<Tensor> expected(layers.all().size());
  const auto measure_own = [&](const Replay::Step& step) {
    const std::optional<size_t> index = layers.ending_in(step.value);
    if (!index) return step.held;
    Tensor real = layers.expected(layers.all()[*index], sample);
    expected[*index] = as_float32(real);
    const std::span<const float> wanted = expected[*index].values<float>();
    LayerSums& sums = result.layers[*index];
    sums.own = Difference::between(wanted, as_float32(step.held).values<float>());
    sums.float_values = Distribution::of(wanted);
    sums.saturated = count_saturated(wanted, models.replay.storage(step.value));
    return real;
  };
  models.replay.run_all([&](ValueId value) { return models.edges.real_input(sample.inputs, value); }, measure_own);

  const auto measure_accumulated = [&](ValueId value, const Tensor& tensor) {
    const std::optional<size_t> index = layers.ending_in(value);
    if (!index) return;
    const Storage& storage = models.replay.storage(value);
    // Rounds to fp16 here, since the interpreter may leave that to the value's readers.
    const Tensor got = storage.is_half ? storage.hold(tensor) : as_float32(tensor);
    result.layers[*index].accumulated = Difference::between(expected[*index].values<float>(), got.values<float>());
    result.layers[*index].quantized_values = Extent::of(got.values<float>());
  };
  result.actual = models.edges.as_float_outputs(
      models.quantized.run(models.edges.stored_inputs(quantized_inputs), measure_accumulated));
  return result;
}

}  // namespace npuc::validation
