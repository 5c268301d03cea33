#pragma once

#include "core/ir/graph.h"
#include "core/ir/report.h"
#include "quant/calibrate/samples.h"

namespace npuc::calibrate {

// An attention mask of -3.4e38, or an anchor at infinity, would take the whole range of every tensor that it is added
// to. Clamps such constants and inputs, where they reach nothing but Softmaxes, Sigmoids and Tanhs, and the samples
// show that those give the same results.
void clamp_masks(Graph& graph, const Samples& samples, Report& report);

}  // namespace npuc::calibrate
