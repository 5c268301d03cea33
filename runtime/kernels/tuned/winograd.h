#pragma once

#include "runtime/kernels/tuned/conv_weights.h"

namespace npuc::kernels::tuned {

// A 3 x 3 convolution by Winograd's method, or null if that would not be exact for integers, or not faster than the
// `direct` form. The choice does not depend on the number of threads, so neither do the results.
std::unique_ptr<Kernel> make_winograd(const ConvGeometry& geometry, const Tensor& weight, ConvWeights& weights,
                                      const ProductTypes& types, const ProductForm& direct, const Host& host);

}  // namespace npuc::kernels::tuned
