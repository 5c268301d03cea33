#pragma once

#include "core/ir/op.h"
#include "core/ir/ops/bounds.h"
#include "core/ir/ops/window.h"

// Sums of products. The inputs of the first three are data, weight and an optional bias of shape [O]; the clamp comes
// after the bias.
namespace npuc::ops {

// The weight is [O, I/groups, kernel...], or channels last [kernel..., I/groups, O].
// It takes float32, or plain int32 for ConvInteger.
struct Conv {
  static constexpr std::string_view kName = "Conv";

  Window window;
  int64_t groups = 1;
  Bounds clamp;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::string qnn_name(const Signature& signature) const;
};

// The weight is [I, O/groups, kernel...], or channels last [kernel..., I, O/groups]; it is not flipped. The pads crop
// the result, and output_padding lengthens it at the end.
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";

  Window window;
  Ints output_padding;
  int64_t groups = 1;
  Bounds clamp;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::string qnn_name(const Signature& signature) const;
};

// [..., K] with a weight [O, K] gives [..., O].
struct FullyConnected {
  static constexpr std::string_view kName = "FullyConnected";

  Bounds clamp;

  void fields(Fields& field) { clamp.fields(field); }
  Types infer(Operands operands) const;
  std::optional<FullyConnected> follow(const AxisChange& change, Operands operands) const;
};

// [..., M, K] x [..., K, N], with the leading axes broadcast. Both have rank 2 or more; a flag swaps the last two axes
// of its operand first. It takes any number type.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";

  bool transpose_a = false;
  bool transpose_b = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

// Conv, ConvTranspose or FullyConnected.
bool is_weighted(const Op& op);

// The rest is for weighted ops only.

// Where the weight keeps its channels. In a ConvTranspose the output axis covers one group, so output channel c has
// index c % size along it, and all groups share the per-axis scales.
struct WeightAxes {
  int64_t output;
  int64_t input;
};
WeightAxes weight_axes(const Op& op, int64_t weight_rank);

// The axis of the data, and of the result, that holds the channels.
int64_t channel_axis(const Op& op, int64_t rank);

int64_t groups_of(const Op& op);
Bounds fused_clamp(const Op& op);
Op with_clamp(const Op& op, const Bounds& clamp);

// The spatial size of a convolution's weight.
Shape kernel_size(const Shape& weight, bool channels_last);

// For any op: 0 unless it is weighted or a MatMul.
int64_t multiply_adds(const Op& op, const Signature& signature);

}  // namespace npuc::ops
