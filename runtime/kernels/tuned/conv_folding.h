#pragma once

#include "runtime/kernels/tuned/conv_weights.h"

// A convolution with few outputs leaves most lanes of a vector idle. Several pixels side by side lie in memory just as
// one pixel with several times the outputs would, so they can be computed as one: by a wider kernel at a longer stride,
// with zero weights where a pixel does not reach. Each sum keeps its terms and their order.
namespace npuc::kernels::tuned {

struct FoldedConv {
  ConvGeometry geometry;
  Tensor weight;
  std::optional<Tensor> bias;
  ProductTypes types;
};

// Nothing if that would not be faster.
std::optional<FoldedConv> fold_pixels(const ConvGeometry& geometry, ConvWeights& weights, const Tensor* bias,
                                      const ProductTypes& types, const ProductForm& form, const Microkernels& isa);

}  // namespace npuc::kernels::tuned
