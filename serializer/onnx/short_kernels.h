#pragma once

#include "core/ir/graph.h"

namespace npuc::frontend {

// HTP silently cuts a convolution's 16-bit weight to 8 bits if the kernel is dilated, or has more than 8 taps for each
// step of its stride. Such a kernel is cut into parts, which become input channels that read shifted copies of the
// data. Exact: each result is still one sum of the same products.
void shorten_16_bit_kernel(Graph& graph, const Node& node);

}  // namespace npuc::frontend
