#pragma once

#include "validate/findings.h"
#include "validate/layers.h"

namespace npuc::validation {

struct Measurement {
  std::vector<LayerSums> layers;
  std::vector<Tensor> expected;  // The outputs of each model, by the float model's ports.
  std::vector<Tensor> actual;
};

// Runs both models on one sample. Their inputs differ only in their state.
Measurement measure(const Models& models, const Layers& layers, std::vector<Tensor> float_inputs,
                    std::span<const Tensor> quantized_inputs);

// How many of the values would round to something outside the storage's range.
int64_t count_saturated(std::span<const float> values, const Storage& storage);

}  // namespace npuc::validation
