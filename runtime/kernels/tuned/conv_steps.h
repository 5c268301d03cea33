#pragma once

#include "runtime/kernels/tuned/conv_geometry.h"
#include "runtime/kernels/tuned/product_form.h"

// How the taps of a convolution become the steps of a Gemm.
namespace npuc::kernels::tuned {

inline constexpr int64_t kNoWeight = -1;

struct PhaseSteps {
  std::vector<Run> runs;
  Ints rows;  // For each input of each step, the index of its weight in the first column, or kNoWeight.
};

// For a depthwise convolution of integers, whose steps take two or four taps of a line at once.
Interleaving interleaving_for(const ConvGeometry& geometry, const ProductForm& form);

// The entries of a line that this many positions read.
int64_t entries_for(const ConvGeometry& geometry, const Interleaving& interleaving, int64_t positions);

// `strides` are the staged data's along each spatial axis, in bytes.
PhaseSteps steps_of(const ConvGeometry& geometry, const Phase& phase, const ProductForm& form,
                    const std::optional<Interleaving>& interleaving, const Point& strides);

}  // namespace npuc::kernels::tuned
