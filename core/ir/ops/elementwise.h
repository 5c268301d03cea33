#pragma once

#include "core/ir/op.h"
#include "core/ir/ops/bounds.h"

namespace npuc::ops {

// A function of one operand, as the ONNX op of that name defines it. Abs, Neg and Sign also take integers, and Not
// takes bool; the others take float32 or float64. The Is... tests give bool.
struct Unary {
  // clang-format off
  enum class Kind : uint8_t {
    kAbs, kNeg, kSign, kCeil, kFloor, kRound, kExp, kLog, kSqrt, kReciprocal, kErf,
    kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh,
    kSigmoid, kTanh, kGelu, kGeluTanh, kHardSwish, kSoftplus, kSoftsign, kMish,
    kLeakyRelu, kElu, kCelu, kThresholdedRelu,  // with alpha
    kHardSigmoid, kSelu,                        // with alpha and beta; Selu's gamma is beta
    kNot, kIsNan, kIsInf,
  };
  // clang-format on
  static constexpr std::string_view kName = "Unary";
  static constexpr bool kElementwise = true;

  Kind kind = Kind::kAbs;
  float alpha = 0;
  float beta = 0;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::string_view label() const;
  std::string qnn_name(const Signature& signature) const;
};
std::span<const std::string_view> enum_names(Unary::Kind);

// A function of two broadcast operands of one type. Integers wrap, and their division truncates. Mod takes the sign
// of the divisor and FMod that of the dividend. Max and Min pass NaN on. Comparisons give bool.
struct Binary {
  // clang-format off
  enum class Kind : uint8_t {
    kAdd, kSub, kMul, kDiv, kPow, kMax, kMin, kMod, kFMod, kPrelu,
    kEqual, kNotEqual, kGreater, kGreaterEqual, kLess, kLessEqual,
    kAnd, kOr, kXor,
  };
  // clang-format on
  static constexpr std::string_view kName = "Binary";
  static constexpr bool kElementwise = true;

  Kind kind = Kind::kAdd;

  bool is_comparison() const { return kind >= Kind::kEqual && kind <= Kind::kLessEqual; }
  bool is_logical() const { return kind >= Kind::kAnd; }

  void fields(Fields& field) { field("kind", kind); }
  Types infer(Operands operands) const;
  std::string_view label() const;
  std::string qnn_name(const Signature& signature) const;
};
std::span<const std::string_view> enum_names(Binary::Kind);

// Relu, and Clip with constant bounds, on float32.
struct Clamp {
  static constexpr std::string_view kName = "Clamp";
  static constexpr bool kElementwise = true;

  Bounds bounds;

  void fields(Fields& field) { bounds.fields(field); }
  Types infer(Operands operands) const;
  std::string_view label() const { return bounds == Bounds::relu() ? "Relu" : "Clip"; }
  std::string qnn_name(const Signature& /*unused*/) const { return bounds == Bounds::relu() ? "Relu" : "ReluMinMax"; }
};

// ONNX's Where: condition, if true, if false.
struct Select {
  static constexpr std::string_view kName = "Select";
  static constexpr bool kElementwise = true;

  Types infer(Operands operands) const;
  std::string_view label() const { return "Where"; }
  std::string qnn_name(const Signature& /*unused*/) const { return "ElementWiseSelect"; }
};

}  // namespace npuc::ops
