#pragma once

#include "core/ir/op.h"

// Normalization ops, all on float32.
namespace npuc::ops {

// Data, then scale, bias, mean and variance, each of shape [C].
struct BatchNorm {
  static constexpr std::string_view kName = "BatchNorm";

  float epsilon = 1e-5F;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::string qnn_name(const Signature& /*unused*/) const { return "Batchnorm"; }
};

// Data, then scale and bias of shape [C]. With a group for each channel it is InstanceNormalization.
struct GroupNorm {
  static constexpr std::string_view kName = "GroupNorm";

  int64_t groups = 1;
  float epsilon = 1e-5F;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::string qnn_name(const Signature& signature) const;
};

// Normalizes over the axes from `axis` on. Data, scale and an optional bias, which both broadcast to the data.
// With `rms` the mean is not subtracted: RMSNormalization.
struct LayerNorm {
  static constexpr std::string_view kName = "LayerNorm";

  int64_t axis = 0;
  float epsilon = 1e-5F;
  bool rms = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<LayerNorm> follow(const AxisChange& change, Operands operands) const;
  std::string_view label() const { return rms ? "RmsNorm" : "LayerNorm"; }
};

// Divides by the 1-norm or 2-norm along an axis. Where that is 0, so is the result.
struct LpNorm {
  static constexpr std::string_view kName = "LpNorm";

  int64_t axis = 0;
  int64_t p = 2;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<LpNorm> follow(const AxisChange& change, Operands operands) const;
  std::string qnn_name(const Signature& /*unused*/) const { return p == 2 ? "L2Norm" : "LpNormalization"; }
};

// ONNX's LRN, across channels.
struct Lrn {
  static constexpr std::string_view kName = "Lrn";

  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

}  // namespace npuc::ops
