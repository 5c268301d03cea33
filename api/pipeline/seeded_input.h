#pragma once

#include <optional>
#include <string_view>

#include "core/ir/tensor.h"

namespace npuc {

// The same for the same name and type. Reals are roughly normal, with a deviation of 1. Integers wider than a byte are
// `index`, or else 0 or 1, which suits indices and masks; other stored integers cover their range.
Tensor seeded_input(std::string_view name, const TensorType& type, std::optional<int64_t> index = {});

}  // namespace npuc
