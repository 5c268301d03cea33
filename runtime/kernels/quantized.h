#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "core/ir/op.h"
#include "runtime/kernels/scalar_math.h"
#include "runtime/kernels/views.h"

// The bits of every quantized op, for the reference and the tuned kernels alike.
//
// By default an op is literal: each encoded input is dequantized, the float32 kernel runs, and each encoded output is
// quantized. That is all there is to Convert, Unary, Binary, Clamp, Select, BatchNorm and Resize, so a table made by
// running the reference on every stored value is exact, and so is moving stored values between equal plain encodings.
//
// The ops below work on integers instead, if their data and their output have plain encodings. A "centered" value is
// stored - zero_point. Integer sums are exact, so their order is free.
//
//   Conv, ConvTranspose, FullyConnected, MatMul   see IntegerProduct
//   AveragePool, ReduceMean, ReduceSum            requantize(sum of centered values, average_multiplier(...))
//   Softmax, but not LogSoftmax                   see softmax_term
//   LayerNorm, RmsNorm, GroupNorm                 see Moments
namespace npuc::kernels {

// Per tensor, of at most 16 bits, with a positive and ordinary scale.
bool has_plain_encoding(const TensorType& type);

// A per-tensor encoding of at most 16 bits, in a form for inner loops. It agrees with Encoding on every value.
struct Quantizer {
  float scale = 1;
  int32_t zero_point = 0;
  int32_t min = 0;  // Stored values.
  int32_t max = 0;

  static Quantizer of(const Encoding& encoding, size_t index = 0) {
    return {encoding.scale[index], encoding.zero_point[index], static_cast<int32_t>(encoding.min()),
            static_cast<int32_t>(encoding.max())};
  }

  // saturate(round_half_even(steps) + zero_point). NaN gives the least value.
  int32_t store(float steps) const {
    const auto least = static_cast<float>(min - zero_point);
    const auto most = static_cast<float>(max - zero_point);
    const float above = steps > least ? steps : least;
    const float bounded = above < most ? above : most;
    return static_cast<int32_t>((bounded + math::kRoundingShift) - math::kRoundingShift) + zero_point;
  }

  int32_t quantize(float real) const { return store(real / scale); }
  float dequantize(int32_t stored) const { return static_cast<float>(stored - zero_point) * scale; }

  // The exact sum, of any type, is rounded once to float32.
  template <class Sum>
  int32_t requantize(Sum sum, float multiplier) const {
    return store(static_cast<float>(sum) * multiplier);
  }
};

// Output channel c is output.requantize(sum(centered data x centered weight) + stored bias[c], multiplier[c]). Padding
// adds nothing. For a MatMul the weight is the second operand and the channels are the result's last axis.
struct IntegerProduct {
  std::vector<float> multiplier;  // One for each output channel.
  Quantizer output;               // The fused clamp has narrowed its min and max.
};

// Nothing unless the op has the integer form: plain data and output; a weight of at most 16 bits, encoded per tensor,
// per output channel or as LPBQ, with any zero points; and no bias, or an int32 one with zero points of 0 and scales of
// exactly float(data scale x weight scale).
std::optional<IntegerProduct> integer_product(const Op& op, const Signature& signature);

// The centered values, in their own order. Under LPBQ each is multiplied by its block's integer.
std::vector<int32_t> centered_values(const InputView& tensor);

// For the mean of `count` values. A ReduceSum has a count of 1.
inline float average_multiplier(float input_scale, float output_scale, int64_t count) {
  return static_cast<float>(double{input_scale} / (double{output_scale} * static_cast<double>(count)));
}

// Softmax. With term = softmax_term(stored - the row's largest, scale) and total = the row's sum of
// softmax_fixed(term), the result is output.store(term * softmax_multiplier(total, output.scale)).
inline float softmax_term(int32_t below_largest, float scale) {
  return math::exp(static_cast<float>(below_largest) * scale);
}
inline int32_t softmax_fixed(float term) { return static_cast<int32_t>(term * 0x1p30F + 0.5F); }  // NOLINT(*-roundings)
inline float softmax_multiplier(int64_t total, float output_scale) {
  return static_cast<float>(0x1p30 / (static_cast<double>(total) * double{output_scale}));
}

// The norms. The result is output.quantize(moments.normalize(centered, gamma, beta)), where gamma and beta are the
// real values of the parameters, however they are stored, and a missing beta is 0.
struct Moments {
  float mean;    // In steps.
  float factor;  // From steps to standard deviations.

  // The sums are of centered values and of their squares. RmsNorm passes a sum of 0.
  static Moments of(int64_t sum, int64_t sum_of_squares, int64_t count, float scale, float epsilon) {
    const double mean = static_cast<double>(sum) / static_cast<double>(count);
    const double spread = static_cast<double>(sum_of_squares) / static_cast<double>(count) - mean * mean;
    const double variance = (spread > 0 ? spread : 0) * (double{scale} * double{scale});
    return {static_cast<float>(mean), static_cast<float>(scale / std::sqrt(variance + epsilon))};
  }

  float normalize(int32_t centered, float gamma, float beta) const {
    return (static_cast<float>(centered) - mean) * factor * gamma + beta;
  }
};

}  // namespace npuc::kernels
