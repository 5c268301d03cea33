#pragma once

#include <cstdint>

namespace npuc::kernels::reference {

// c[rows, columns] = a[rows, depth] x b[depth, columns], all row-major, with rows that are `stride` apart.
template <class T>
struct Gemm {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;
  int64_t a_stride;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  bool b_transposed = false;  // b is held as [columns, depth].
};

// Eigen's, which sums in an order that depends on the machine.
void gemm_in_any_order(const Gemm<float>& gemm);
void gemm_in_any_order(const Gemm<double>& gemm);

}  // namespace npuc::kernels::reference
