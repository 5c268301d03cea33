#pragma once

#include "core/support/sharing.h"
#include "runtime/kernels/tuned/conv_steps.h"
#include "runtime/kernels/tuned/large_buffer.h"
#include "runtime/kernels/tuned/product_form.h"

namespace npuc::kernels::tuned {

// One phase's weights in panels, slice by slice.
struct Panels {
  LargeBuffer weights;
  Ints sums;  // Of each output's centered integers.
};

// A phase's panels with their heads, and the runs of data that they multiply. Nodes that read the same weight share its
// panels, whatever their biases and encodings.
struct PackedPhase {
  Point origin;
  std::vector<Run> runs;
  int64_t panel_bytes = 0;
  std::shared_ptr<const Panels> panels;
  MutableBuffer heads;
  std::shared_ptr<const void> summary;  // Held so that the next reader of the weight finds it.
};

// The constants of a convolution on their way into panels: floats, or centered integers. The weight is read only for
// what no other node has worked out yet.
class ConvWeights {
 public:
  // Drops the geometry's taps whose weights are all zero. Dilating a kernel leaves many of these.
  ConvWeights(const Tensor& weight, const Tensor* bias, const ProductTypes& types, ConvGeometry& geometry);

  WeightBounds bounds() const;

  // The narrowest form in which the form's panels can hold these weights.
  void narrow(const ConvGeometry& geometry, ProductForm& form) const;

  PackedPhase pack(const ConvGeometry& geometry, const Phase& phase, PhaseSteps steps, const ProductForm& form,
                   int64_t columns, int64_t slice_outputs);

  // For panels that are made elsewhere, of centered data: what identifies the weight, its values, and the heads.
  const ContentKey& key() const { return key_; }
  std::span<const float> floats();
  std::span<const int32_t> integers();
  PackedPhase without_panels(const ConvGeometry& geometry, const ProductForm& form, int64_t columns) const;

 private:
  struct Summary;
  struct Layout;

  Summary summarize(const ConvGeometry& geometry);
  Panels make_panels(const Layout& layout);
  template <class Packed, class Value>
  static void fill_panel(const Layout& layout, const Value* weights, int64_t index, Panels& panels);
  void fill_narrow_panel(const Layout& layout, int64_t index, Panels& panels);
  MutableBuffer make_heads(const Layout& layout, const Ints& sums) const;

  const Tensor& weight_;
  const ProductTypes& types_;
  ContentKey key_;
  std::shared_ptr<const Summary> summary_;
  std::span<const float> floats_;
  std::vector<float> converted_;
  std::vector<float> float_bias_;
  std::vector<int32_t> integers_;
  Ints integer_bias_;
};

}  // namespace npuc::kernels::tuned
