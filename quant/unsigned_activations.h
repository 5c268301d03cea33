#pragma once

#include "core/ir/report.h"

namespace npuc::quant {

// HTP's activations are unsigned. Each int8 or int16 one gets the unsigned type, with its zero point shifted to match,
// and so do the constants that stand in for one. Exact, and it needs a Convert only where the bare integers are seen.
bool make_activations_unsigned(Graph& graph, Report& report);

}  // namespace npuc::quant
