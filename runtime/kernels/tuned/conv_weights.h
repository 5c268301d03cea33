#pragma once

#include "runtime/kernels/tuned/conv_tiling.h"
#include "runtime/kernels/tuned/large_buffer.h"
#include "runtime/kernels/tuned/product_form.h"

namespace npuc::kernels::tuned {

// One phase's weights in panels, slice by slice, and the runs of data that they multiply.
struct PackedPhase {
  Point origin;
  std::vector<Run> runs;
  int64_t panel_bytes = 0;
  LargeBuffer panels;
};

// The constants of a convolution on their way into panels: floats, or centered integers.
class ConvWeights {
 public:
  ConvWeights(const Tensor& weight, const Tensor* bias, const ProductTypes& types);

  // Dilating a kernel leaves many of these.
  void drop_zero_taps(ConvGeometry& geometry) const;

  WeightBounds bounds(const ConvGeometry& geometry) const;

  // `strides` are the data's along each spatial axis, in bytes.
  PackedPhase pack(const ConvGeometry& geometry, const Phase& phase, const ConvTiling& tiling, const ProductForm& form,
                   const Point& strides, int64_t columns) const;

 private:
  struct Layout;

  template <class Packed, class Value>
  void fill_panel(const Layout& layout, const Value* weights, const Ints& outputs, std::byte* panel) const;

  const ProductTypes& types_;
  std::vector<float> floats_;
  std::vector<float> float_bias_;
  std::vector<int32_t> integers_;
  Ints integer_bias_;
};

}  // namespace npuc::kernels::tuned
