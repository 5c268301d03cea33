#pragma once

#include "runtime/kernels/simd/few_rows.h"
#include "runtime/kernels/simd/gemm.h"
#include "runtime/kernels/simd/gemm_operands.h"
#include "runtime/kernels/simd/winograd.h"

namespace npuc::kernels::simd {

template <class Isa, Arithmetic A>
consteval GemmKernel gemm_kernel() {
  using enum Arithmetic;
  using Loops = Gemms<Isa, A>;
  GemmKernel row{.multiply = Loops::multiply,
                 .rows = Loops::kTileRows,
                 .panels = Loops::kPanels,
                 .step_cost = steps_of(A) == kPairs || steps_of(A) == kWidePairs ? Isa::kPairsCost : 1};
  if constexpr (!is_depthwise(A)) row.pack = GemmOperands<Isa>::template pack < A == kWidePairs ? kPairs : A > ;
  if constexpr (A == kFloat || A == kPairs) row.winograd = Winograd<Isa, A>::convolve;
  if constexpr (A == kWidePairs) row.few_rows = FewRowProducts<Isa>::multiply;
  if constexpr (steps_of(A) == kQuads) row.byte_shift = Isa::kByteShift;
  return row;
}

template <class Isa, Arithmetic... All>
consteval GemmTable gemms_for() {
  GemmTable table{};
  ((table[static_cast<size_t>(All)] = gemm_kernel<Isa, All>()), ...);
  return table;
}

template <class Isa>
consteval GemmTable vnni_gemms_for() {
  using enum Arithmetic;
  return gemms_for<Isa, kPairs, kWidePairs, kQuads, kDepthwisePairs, kDepthwiseWidePairs, kDepthwiseQuads>();
}

}  // namespace npuc::kernels::simd
