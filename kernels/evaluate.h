#pragma once

#include <span>
#include <vector>

#include "ir/op.h"
#include "ir/tensor.h"

namespace npuc::kernels {

// Runs one op with the reference kernels. `outputs` are the types that output_types() gave for it. Any tensor may
// have any encoding, or none. A layout-bound op must be in its channels-last form. Fails on bad data, such as an index
// out of range.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, std::span<const TensorType> outputs);

}  // namespace npuc::kernels
