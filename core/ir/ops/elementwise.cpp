#include "core/ir/ops/elementwise.h"

#include <array>

#include "core/ir/ops/checks.h"

namespace npuc::ops {

std::span<const std::string_view> enum_names(Unary::Kind /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({
      "Abs",         "Neg",
      "Sign",        "Ceil",
      "Floor",       "Round",
      "Exp",         "Log",
      "Sqrt",        "Reciprocal",
      "Erf",         "Sin",
      "Cos",         "Tan",
      "Asin",        "Acos",
      "Atan",        "Sinh",
      "Cosh",        "Asinh",
      "Acosh",       "Atanh",
      "Sigmoid",     "Tanh",
      "Gelu",        "GeluTanh",
      "HardSwish",   "Softplus",
      "Softsign",    "Mish",
      "LeakyRelu",   "Elu",
      "Celu",        "ThresholdedRelu",
      "HardSigmoid", "Selu",
      "Not",         "IsNaN",
      "IsInf",
  });
  static_assert(kNames.size() == static_cast<size_t>(Unary::Kind::kIsInf) + 1);
  return kNames;
}

void Unary::fields(Fields& field) {
  field("kind", kind);
  field("alpha", alpha);
  field("beta", beta);
}

Types Unary::infer(Operands operands) const {
  expect_count(operands, 1);
  const TensorType& x = operands[0];
  if (kind == Kind::kNot) {
    expect_dtype(x, DataType::kBool);
  } else if (kind == Kind::kAbs || kind == Kind::kNeg || kind == Kind::kSign) {
    expect_number(x);
  } else if (x.dtype != DataType::kFloat64) {
    expect_dtype(x, DataType::kFloat32);
  }
  return {{kind == Kind::kIsNan || kind == Kind::kIsInf ? DataType::kBool : x.dtype, x.shape}};
}

std::string_view Unary::label() const { return name_of(kind); }

std::string Unary::qnn_name(const Signature& /*unused*/) const {
  using enum Kind;
  for (const Kind prefixed : {kAbs, kNeg, kSign, kCeil, kFloor, kRound, kExp, kLog, kSin, kCos, kAsin, kAtan, kNot}) {
    if (kind == prefixed) return fmt::format("ElementWise{}", label());
  }
  if (kind == kSqrt) return "ElementWiseSquareRoot";
  if (kind == kHardSigmoid || kind == kSoftplus) return "ElementWiseNeuron";
  if (kind == kLeakyRelu) return "Prelu";
  if (kind == kGeluTanh) return "Gelu";
  if (kind == kIsNan) return "IsNan";
  return std::string(label());
}

std::span<const std::string_view> enum_names(Binary::Kind /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({
      "Add",   "Sub",      "Mul",     "Div",          "Pow",  "Max",       "Min", "Mod", "FMod", "PRelu",
      "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual", "And", "Or",  "Xor",
  });
  static_assert(kNames.size() == static_cast<size_t>(Binary::Kind::kXor) + 1);
  return kNames;
}

Types Binary::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_same_dtype(operands);
  const bool compares_bools = (kind == Kind::kEqual || kind == Kind::kNotEqual) && operands[0].dtype == DataType::kBool;
  if (is_logical()) {
    expect_dtype(operands[0], DataType::kBool);
  } else if (!compares_bools) {
    expect_number(operands[0]);
  }
  return {{is_comparison() ? DataType::kBool : operands[0].dtype, broadcast(operands[0].shape, operands[1].shape)}};
}

std::string_view Binary::label() const { return name_of(kind); }

std::string Binary::qnn_name(const Signature& /*unused*/) const {
  // clang-format off
  switch (kind) {
    case Kind::kSub: return "ElementWiseSubtract";
    case Kind::kMul: return "ElementWiseMultiply";
    case Kind::kDiv: return "ElementWiseDivide";
    case Kind::kPow: return "ElementWisePower";
    case Kind::kMax: return "ElementWiseMaximum";
    case Kind::kMin: return "ElementWiseMinimum";
    case Kind::kFMod: return "ElementWiseFmod";
    case Kind::kPrelu: return "Prelu";
    default: return fmt::format("ElementWise{}", label());
  }
  // clang-format on
}

Types Clamp::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_float32(operands);
  bounds.check();
  return {operands[0]};
}

Types Select::infer(Operands operands) const {
  expect_count(operands, 3);
  expect_dtype(operands[0], DataType::kBool);
  expect_same_dtype(operands.subspan(1));
  return {{operands[1].dtype, broadcast(operands[0].shape, broadcast(operands[1].shape, operands[2].shape))}};
}

}  // namespace npuc::ops
