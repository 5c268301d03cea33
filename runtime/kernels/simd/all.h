#pragma once

#include "runtime/kernels/simd/elementwise.h"
#include "runtime/kernels/simd/gemm_table.h"
#include "runtime/kernels/simd/lookup.h"
#include "runtime/kernels/simd/rowwise.h"
#include "runtime/kernels/simd/transpose.h"
#include "runtime/kernels/simd/window_fold.h"

namespace npuc::kernels::simd {

// At compile time, since no code for an instruction set may run before the CPU is known to have it.
template <class Isa>
consteval Microkernels microkernels_for() {
  using enum Arithmetic;
  return {.name = Isa::kName,
          .columns = Blocks<Isa>::kLength,
          .gemms = gemms_for<Isa, kFloat, kPairs, kWidePairs, kDepthwiseFloat, kDepthwisePairs, kDepthwiseWidePairs>(),
          .stage = GemmOperands<Isa>::stage,
          .interleave = GemmOperands<Isa>::interleave,
          .sum_rows = GemmOperands<Isa>::sum_rows,
          .are_finite = GemmOperands<Isa>::are_finite,
          .map = Elementwise<Isa>::map,
          .combine = Elementwise<Isa>::combine,
          .lookup = Lookups<Isa>::lookup,
          .copy = Transposes<Isa>::copy,
          .transpose = Transposes<Isa>::transpose,
          .fold_windows = WindowFolds<Isa>::fold_windows,
          .softmax = Rowwise<Isa>::softmax,
          .normalize = Rowwise<Isa>::normalize};
}

}  // namespace npuc::kernels::simd
