#pragma once

#include "runtime/kernels/tuned/choose.h"

// An elementwise function of one quantized tensor, as a table that the reference kernels fill in.
namespace npuc::kernels {

// Encoded per tensor, in one byte or two.
bool can_index_table(const TensorType& type);

bool can_be_tabulated(const Op& op, const TensorType& result);

// A list of the 256 or 65536 values that the type's elements can hold, in the order of their bits.
Tensor every_stored_value(const TensorType& type);

// Each operand is such a list, an earlier table, or has one element.
Tensor tabulate(const Op& op, std::vector<Tensor> operands, const TensorType& result);

// Looks up `count` elements of that input.
std::unique_ptr<Kernel> table_kernel(const Tensor& table, size_t input, int64_t count, const Host& host);

}  // namespace npuc::kernels
