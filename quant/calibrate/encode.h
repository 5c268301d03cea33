#pragma once

#include "quant/calibrate/calibration.h"
#include "quant/calibrate/plan.h"

// Each step edits a copy of the calibration's graph in place, so its nodes and values keep their ids.
namespace npuc::calibrate {

// The graph with the plan's encodings. Biases are corrected and still float, and nothing is tidied.
Graph encode(Calibration& calibration, const Plan& plan);

// The steps of that, in order.
void encode_activations(Graph& graph, Calibration& calibration, const Widths& widths);
void encode_constants(Graph& graph, const Calibration& calibration, const Widths& widths);
void encode_weights(Graph& graph, Calibration& calibration, const Widths& widths);

// An epsilon that guards a division is raised to one step, where it would round to zero. This one renumbers the graph.
void keep_divisors_positive(Graph& encoded);

// Whether any of the node's activations is encoded, and the node is not to run in float.
bool runs_quantized(const Graph& graph, const Node& node, const Widths& widths);

// An int32 bias is kept to half its range, which leaves room for its correction and for the sum.
inline constexpr double kMostBiasSteps = 1 << 30;

}  // namespace npuc::calibrate
