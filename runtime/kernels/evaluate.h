#pragma once

#include <span>
#include <vector>

#include "core/ir/op.h"
#include "core/ir/tensor.h"
#include "runtime/kernels/views.h"

namespace npuc::kernels {

// Runs one op with the reference kernels. `outputs` are the types that output_types() gave for it. Any tensor may
// have any encoding, or none. A layout-bound op must be in its channels-last form. Fails on bad data, such as an index
// out of range.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, std::span<const TensorType> outputs);

// The same into the caller's memory, which it fills whole and which must not overlap an input. It keeps no state, so
// any number of threads may call it; working space comes from the heap. runtime/kernels/quantized.h defines its bits.
void evaluate_into(const Op& op, std::span<const InputView> inputs, std::span<const OutputView> outputs);

bool has_reference_kernel(const Op& op);

}  // namespace npuc::kernels
