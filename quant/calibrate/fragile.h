#pragma once

#include <cstdint>
#include <optional>

#include "core/ir/report.h"
#include "quant/calibrate/calibration.h"

// Arithmetic that integers ruin, found from the graph and the statistics.
namespace npuc::calibrate {

// Why an op needs precision in more than its operand's largest values.
enum class Fragility : uint8_t { kRoot, kLog, kDivisor, kAngle, kGrid, kIndex };

std::optional<Fragility> fragility_of(const Graph& graph, const Node& node, size_t slot);

// Wider schemes for the layers with fragile arithmetic. Layers that the plan has a choice for are left alone.
Choices widen_fragile_layers(Calibration& calibration, const Plan& plan, Report& report);

// Probabilities that are all small fit 8 bits of their own range, so the product after a widened Softmax can stay
// narrow.
Choices narrow_products_after_softmax(Calibration& calibration, const Plan& plan, const Choices& widened);

// Noise over signal of the value itself, under an encoding or, with none, in fp16.
double own_noise(const ValueStatistics& known, const std::optional<Encoding>& encoding);

}  // namespace npuc::calibrate
