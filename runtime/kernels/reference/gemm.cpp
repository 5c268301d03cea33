#include "runtime/kernels/reference/gemm.h"

#include <Eigen/Core>

namespace npuc::kernels::reference {
namespace {

template <class T>
void multiply_by_eigen(const Gemm<T>& gemm) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Stride = Eigen::OuterStride<>;
  using Input = Eigen::Map<const Matrix, Eigen::Unaligned, Stride>;
  const Input a(gemm.a, gemm.rows, gemm.depth, Stride(gemm.a_stride));
  Eigen::Map<Matrix, Eigen::Unaligned, Stride> c(gemm.c, gemm.rows, gemm.columns, Stride(gemm.c_stride));
  if (gemm.b_transposed) {
    c.noalias() = a * Input(gemm.b, gemm.columns, gemm.depth, Stride(gemm.b_stride)).transpose();
  } else {
    c.noalias() = a * Input(gemm.b, gemm.depth, gemm.columns, Stride(gemm.b_stride));
  }
}

}  // namespace

void gemm_in_any_order(const Gemm<float>& gemm) { multiply_by_eigen(gemm); }
void gemm_in_any_order(const Gemm<double>& gemm) { multiply_by_eigen(gemm); }

}  // namespace npuc::kernels::reference
