#include "core/ir/ops/conversion.h"

#include "core/ir/ops/checks.h"

namespace npuc::ops {
namespace {

void expect_quantization_parameters(Operands operands) {
  expect_count(operands, 3);
  expect_dtype(operands[1], DataType::kFloat32);
  Encoding::per_tensor(operands[2].dtype, 1, 0).check({});
  for (const TensorType& parameter : operands.subspan(1)) {
    if (!broadcasts_to(parameter.shape, operands[0].shape)) {
      fail("a parameter of shape {} does not fit data of shape {}", to_string(parameter.shape),
           to_string(operands[0].shape));
    }
  }
}

}  // namespace

Types Convert::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_float32(operands);
  return {operands[0]};
}

std::string Convert::qnn_name(const Signature& signature) const {
  if (signature.inputs[0].encoding) return signature.outputs[0].encoding ? "Convert" : "Dequantize";
  return signature.outputs[0].encoding ? "Quantize" : "Reshape";
}

Types Reinterpret::infer(Operands operands) const {
  expect_count(operands, 1);
  require(is_integer(operands[0].dtype), "it takes integers, not {}", name_of(operands[0].dtype));
  return {operands[0]};
}

void Cast::fields(Fields& field) {
  field("to", to);
  field("checked", checked);
}

Types Cast::infer(Operands operands) const {
  expect_count(operands, 1);
  return {{to, operands[0].shape}};
}

Types QuantizeLinear::infer(Operands operands) const {
  expect_quantization_parameters(operands);
  expect_dtype(operands[0], DataType::kFloat32);
  require(bits == 0 || (bits >= 2 && bits <= 8 * size_of(operands[2].dtype)), "{} bits is no valid width", bits);
  return {{operands[2].dtype, operands[0].shape}};
}

Types DequantizeLinear::infer(Operands operands) const {
  expect_quantization_parameters(operands);
  expect_dtype(operands[0], operands[2].dtype);
  return {{DataType::kFloat32, operands[0].shape}};
}

Types DynamicQuantizeLinear::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_float32(operands);
  return {{DataType::kUInt8, operands[0].shape}, {DataType::kFloat32, {}}, {DataType::kUInt8, {}}};
}

}  // namespace npuc::ops
