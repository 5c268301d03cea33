#pragma once

#include "core/ir/ops/sampling.h"
#include "runtime/kernels/reference/interpolation.h"

namespace npuc::kernels::reference {

// What each position of a linear or cubic Resize is made of along one axis, or nothing if that axis stays as it is.
std::vector<Samples> resize_samples(const ops::Resize& op, size_t axis, int64_t input_size);

}  // namespace npuc::kernels::reference
