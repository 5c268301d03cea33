#pragma once

#include "core/ir/tensor_type.h"

namespace npuc::quant {

// The type with LPBQ's two levels of scales, if its block scales are exactly such products; otherwise as it is. ONNX
// Runtime's provider takes only the products, and Qualcomm's converter makes a smaller model from the two levels.
TensorType with_two_levels(TensorType type);

}  // namespace npuc::quant
