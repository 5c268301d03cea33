#pragma once

#include "runtime/kernels/tuned/conv_geometry.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {

// How a convolution is cut into tasks. A task takes a box of positions of one image, one slice of the input's
// channels, and some of the panels that read that slice. A slice is a group, or some channels of a depthwise conv.
struct ConvTiling {
  Point box{};
  int64_t slice_inputs = 0;
  int64_t slice_outputs = 0;
  int64_t panels_per_task = 0;
};

struct ConvCosts {
  const GemmKernel& gemm;
  int64_t staged_bytes;  // Of an element of the data.
  int64_t steps;         // Of all the phases.
  int64_t output_bytes;
};

// The tiling with the least estimated time. Larger boxes stage fewer inputs twice and read the weights less often;
// smaller ones stay in the cache and keep all threads busy.
ConvTiling choose_tiling(const ConvGeometry& geometry, const ConvCosts& costs, const Host& host);

}  // namespace npuc::kernels::tuned
