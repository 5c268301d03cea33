#pragma once

#include "core/ir/op.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {

// The sums of products of a Conv, ConvTranspose, FullyConnected or MatMul, with no bias. The call gives only the
// shapes, and whether the order of summing is fixed. T is float, double, or uint64_t, which wraps. `sums` must start as
// zeros.
template <class T>
void sum_products(const Op& op, const Call& call, const T* data, const T* weight, T* sums);

}  // namespace npuc::kernels::reference
