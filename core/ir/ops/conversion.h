#pragma once

#include "core/ir/op.h"

// Ops that change how values are stored.
namespace npuc::ops {

// The same real values under the output's encoding. This one op is QNN's Quantize, Dequantize and Convert: which of
// them depends only on the side that has an encoding.
struct Convert {
  static constexpr std::string_view kName = "Convert";
  static constexpr bool kElementwise = true;

  Types infer(Operands operands) const;
  std::string qnn_name(const Signature& signature) const;
};

// The same stored integers under the output's encoding, or under none: how a plain uint8 tensor comes to be read by
// DequantizeLinear, and how the output of QuantizeLinear comes to be read as plain integers.
struct Reinterpret {
  static constexpr std::string_view kName = "Reinterpret";
  static constexpr bool kElementwise = true;
  static constexpr bool kOnStoredValues = true;

  Types infer(Operands operands) const;
};

// ONNX's Cast. Between integers it wraps; from float it truncates and saturates, and NaN becomes 0.
struct Cast {
  static constexpr std::string_view kName = "Cast";
  static constexpr bool kElementwise = true;

  DataType to = DataType::kFloat32;
  bool checked = false;  // An integer that does not fit is an error, at run time. The NPU's int32 needs this.

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

// Quantization whose parameters are known only at run time, on plain integers. The scale and the zero point broadcast
// to the data.

// Data, scale, zero point. The result has the zero point's type, and saturates to `bits` if that is not 0.
struct QuantizeLinear {
  static constexpr std::string_view kName = "QuantizeLinear";

  int64_t bits = 0;

  void fields(Fields& field) { field("bits", bits); }
  Types infer(Operands operands) const;
};

// Data, scale, zero point.
struct DequantizeLinear {
  static constexpr std::string_view kName = "DequantizeLinear";

  Types infer(Operands operands) const;
};

// Gives uint8 data, a scalar scale and a scalar zero point.
struct DynamicQuantizeLinear {
  static constexpr std::string_view kName = "DynamicQuantizeLinear";

  Types infer(Operands operands) const;
};

}  // namespace npuc::ops
