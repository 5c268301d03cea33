#pragma once

#include <vector>

#include "runtime/kernels/tuned/makers.h"

// Chooses the arithmetic that keeps a sum of products exact, from bounds on its operands.
namespace npuc::kernels::tuned {

// The formats of a weighted op or a MatMul that is all float, or that has the integer form.
struct ProductTypes {
  Format data;
  Epilogue epilogue;              // Its product has the fused clamp.
  std::vector<float> multiplier;  // Empty for floats.

  static std::optional<ProductTypes> of(const Request& request);

  // False if the followers do not fit the product.
  bool take(const Followers& followers, const Signature& signature, const Microkernels& isa);

  bool is_float() const { return data.width == Width::kFloat; }
};

// Of centered weights.
struct WeightBounds {
  int64_t least = 0;
  int64_t most = 0;
  double largest_sum = 0;  // In magnitude, of any result with its bias, for any data.
  double largest_unbiased_sum = 0;
  float largest_float = 0;  // In magnitude. Infinite if a weight is not finite.
};

struct ProductForm {
  Arithmetic arithmetic = Arithmetic::kFloat;
  Staging staging;
  int32_t staged_zero = 0;  // What padding holds. Staged data less this is centered.

  // Wide sums only. Weights too large to multiply whole are split into their high and low bytes.
  bool two_planes = false;
  int64_t steps_per_flush = 0;

  // Of pairs that are not depthwise.
  WeightStorage storage = WeightStorage::kWhole;
  int64_t chunk_steps = 1;

  static ProductForm for_floats(bool depthwise);

  // Nothing if the weights are too large even so.
  static std::optional<ProductForm> for_integers(const Format& data, const WeightBounds& weights, bool depthwise,
                                                 const Microkernels& isa, bool allow_quads = true);

  const GemmKernel& kernel(const Microkernels& isa) const { return isa.gemms[static_cast<size_t>(arithmetic)]; }
  bool has_quads() const { return arithmetic == Arithmetic::kQuads || arithmetic == Arithmetic::kDepthwiseQuads; }
  bool is_wide() const { return arithmetic == Arithmetic::kWidePairs || arithmetic == Arithmetic::kDepthwiseWidePairs; }
  int64_t step_inputs() const { return 4 / staging.to_bytes; }

  // The same steps, once for each plane, cut where the sums must be flushed and where a run is too long.
  std::vector<Run> cut(const std::vector<Run>& runs) const;
};

// The largest magnitude of a centered value.
int64_t largest_centered(const Format& format);

std::string product_name(std::string_view family, const ProductTypes& types, const ProductForm& form, const Host& host);

}  // namespace npuc::kernels::tuned
