#include <algorithm>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Function = ops::Unary::Kind;
using Kind = Builder::Kind;

Importer unary(Function kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    const bool has_alpha = kind >= Function::kLeakyRelu && kind <= Function::kSelu;
    const std::optional<float> alpha = has_alpha ? node.find<float>("alpha") : std::nullopt;
    std::optional<float> beta;
    if (kind == Function::kHardSigmoid) beta = node.find<float>("beta");
    if (kind == Function::kSelu) beta = node.find<float>("gamma");
    return b.add(activation(kind, alpha, beta), {node.input()});
  };
}

// Before opset 7 the second operand lined up with the first at an axis, not at the end.
ValueId aligned_operand(NodeView& node, Builder& b) {
  const std::optional<int64_t> axis = node.find<int64_t>("axis");
  if (!node.flag("broadcast") || !axis) return node.input(1);
  Shape shape = node.shape(1);
  shape.resize(std::max(node.rank(1), node.rank(0) - normalized_axis(*axis, node.rank(0))), 1);
  return b.reshape(node.input(1), shape);
}

Importer binary(Kind kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    const ValueId left = node.input(0);
    return b.binary(kind, left, aligned_operand(node, b));
  };
}

// The value of a float32 that is known now and that broadcasts to `x` without changing its shape.
std::optional<float> known_bound(Builder& b, ValueId bound, ValueId x) {
  if (b.dtype(bound) != DataType::kFloat32 || b.elements(bound) != 1 || b.rank(bound) > b.rank(x)) return std::nullopt;
  const std::optional<Tensor> value = b.value_of(bound);
  if (!value || std::isnan(value->to_floats()[0])) return std::nullopt;
  return value->to_floats()[0];
}

ValueId fold_left(Builder& b, Kind kind, const Values& operands) {
  if (operands.size() == 1) return b.add(ops::Reshape{b.shape(operands[0])}, operands);
  ValueId result = operands[0];
  for (const ValueId operand : std::span(operands).subspan(1)) result = b.binary(kind, result, operand);
  return result;
}

Importer extremum(Kind kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    const Values operands = node.inputs();
    // A Max or Min with a dequantized scalar becomes a Clamp, since that is how npuc writes a quantized clamp for HTP.
    if (operands.size() == 2 && b.graph().producer_if<ops::Convert>(operands[1]) != nullptr) {
      if (const std::optional<float> bound = known_bound(b, operands[1], operands[0])) {
        return b.add(ops::Clamp{kind == Kind::kMax ? ops::Bounds{.min = *bound} : ops::Bounds{.max = *bound}},
                     {operands[0]});
      }
    }
    return fold_left(b, kind, operands);
  };
}

Results import_sum(NodeView& node, Builder& b) { return fold_left(b, Kind::kAdd, node.inputs()); }

Results import_mean(NodeView& node, Builder& b) {
  return b.binary(Kind::kDiv, fold_left(b, Kind::kAdd, node.inputs()), static_cast<double>(node.input_count()));
}

Results import_mod(NodeView& node, Builder& b) {
  return b.add(ops::Binary{node.flag("fmod") ? Kind::kFMod : Kind::kMod}, node.inputs());
}

// The exponent may have another type than the base.
Results import_pow(NodeView& node, Builder& b) {
  const ValueId base = node.input(0);
  const ValueId exponent = aligned_operand(node, b);
  const DataType dtype = b.dtype(base);
  const DataType common = is_integer(dtype) && is_float(b.dtype(exponent)) ? DataType::kFloat64 : dtype;
  const ValueId widened = b.cast(base, common);
  return b.cast(b.binary(Kind::kPow, widened, b.cast(exponent, common)), dtype);
}

Results import_prelu(NodeView& node, Builder& b) {
  const ValueId x = node.input(0);
  ValueId slope = node.input(1);
  if (node.opset() < 7 && b.rank(slope) == 1 && b.rank(x) > 1) slope = along_axis(b, slope, 1, b.rank(x));
  return b.binary(Kind::kPrelu, x, slope);
}

Results import_clip(NodeView& node, Builder& b) {
  ValueId x = node.input();
  const auto operand = [&](const char* name, size_t index) -> std::optional<ValueId> {
    if (const std::optional<float> value = node.find<float>(name)) return b.scalar(*value, b.dtype(x));
    return node.has_input(index) ? std::optional(b.reshape(node.input(index), {})) : std::nullopt;
  };
  const std::optional<ValueId> low = operand("min", 1);
  const std::optional<ValueId> high = operand("max", 2);
  const std::optional<float> min = low ? known_bound(b, *low, x) : -ops::Bounds::kInfinity;
  const std::optional<float> max = high ? known_bound(b, *high, x) : ops::Bounds::kInfinity;
  if (min && max && b.dtype(x) == DataType::kFloat32) return b.add(ops::Clamp{{*min, *max}}, {x});
  if (low) x = b.binary(Kind::kMax, x, *low);
  return high ? b.binary(Kind::kMin, x, *high) : x;
}

Results import_is_inf(NodeView& node, Builder& b) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  if (negative && positive) return b.unary(Function::kIsInf, node.input());
  if (!negative && !positive) return b.filled(node.shape(), 0, DataType::kBool);
  return b.binary(Kind::kEqual, node.input(), positive ? ops::Bounds::kInfinity : -ops::Bounds::kInfinity);
}

Results import_gelu(NodeView& node, Builder& b) {
  static constexpr std::string_view kApproximations[] = {"none", "tanh"};  // NOLINT(modernize-avoid-c-arrays)
  return b.unary(node.choice("approximate", kApproximations, 0) == 0 ? Function::kGelu : Function::kGeluTanh,
                 node.input());
}

Importer biased_gelu(Function kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    return b.unary(kind, node.has_input(1) ? fold_left(b, Kind::kAdd, node.inputs()) : node.input());
  };
}

// x * sigmoid(alpha * x)
Importer swish(float default_alpha) {
  return [default_alpha](NodeView& node, Builder& b) -> Results {
    const ValueId x = node.input();
    return b.binary(Kind::kMul, x, b.unary(Function::kSigmoid, b.scaled(x, node.real("alpha", default_alpha))));
  };
}

Results import_shrink(NodeView& node, Builder& b) {
  const ValueId x = is_float(b.dtype(node.input())) ? node.input() : b.cast(node.input(), DataType::kFloat64);
  const float bias = node.real("bias", 0);
  const float threshold = node.real("lambd", 0.5F);
  const ValueId lowered = b.binary(Kind::kSub, x, bias);
  const ValueId raised = b.binary(Kind::kAdd, x, bias);
  const ValueId zero = b.scalar(0, b.dtype(x));
  const ValueId upper = b.select(b.binary(Kind::kGreater, x, threshold), lowered, zero);
  return b.cast(b.select(b.binary(Kind::kLess, x, -threshold), raised, upper), b.dtype(node.input()));
}

// Bitwise ops are supported on bool only, where exporters use them for masks. HTP has none for integers.
Importer bitwise(Kind kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    require(node.type() == ElementType::kBool, "it is supported on bool only, not on {}", to_string(node.type()));
    return b.add(ops::Binary{kind}, node.inputs());
  };
}

Results import_bitwise_not(NodeView& node, Builder& b) {
  const ValueId x = node.input();
  if (b.dtype(x) == DataType::kBool) return b.unary(Function::kNot, x);
  require(is_integer(b.dtype(x)), "it takes integers, not {}", to_string(node.type()));
  return b.binary(Kind::kSub, b.cast(b.scalar(-1, DataType::kInt64), b.dtype(x)), x);
}

Results cast(NodeView& node, Builder& b, ElementType to) {
  node.ignore({"saturate", "round_mode"});  // For 8-bit floats.
  if (to == node.type()) return {b.add(ops::Reshape{node.shape()}, {node.input()}), to};
  if (element_type_of(to_dtype(to)) != to) fail("a cast to {} is not supported", to_string(to));
  return {b.cast(node.input(), to_dtype(to)), to};
}

}  // namespace

ValueId relu(Builder& b, ValueId x) {
  return b.dtype(x) == DataType::kFloat32 ? b.add(ops::Clamp{ops::Bounds::relu()}, {x}) : b.binary(Kind::kMax, x, 0.0);
}

ops::Unary activation(Function kind, std::optional<float> alpha, std::optional<float> beta) {
  switch (kind) {
    case Function::kLeakyRelu:
      return {kind, alpha.value_or(0.01F)};
    case Function::kElu:
    case Function::kCelu:
    case Function::kThresholdedRelu:
      return {kind, alpha.value_or(1)};
    case Function::kHardSigmoid:
      return {kind, alpha.value_or(0.2F), beta.value_or(0.5F)};
    case Function::kSelu:
      return {kind, alpha.value_or(1.67326319217681884765625F), beta.value_or(1.05070102214813232421875F)};
    default:
      return {kind};
  }
}

ValueId along_axis(Builder& b, ValueId vector, int64_t axis, int64_t rank) {
  if (b.elements(vector) == 1) return b.reshape(vector, {});
  require(b.rank(vector) == 1, "a parameter of shape {} must be a scalar or a vector", to_string(b.shape(vector)));
  Shape shape(rank - normalized_axis(axis, rank), 1);
  shape[0] = b.elements(vector);
  return b.reshape(vector, shape);
}

void add_elementwise_importers(Importers& table) {
  // The IR's unary and binary kinds have ONNX's names. The few that need an importer of their own are replaced below.
  for (size_t index = 0; index < enum_names(Function{}).size(); ++index) {
    const auto kind = static_cast<Function>(index);
    if (kind != Function::kGeluTanh) table[std::string(name_of(kind))] = unary(kind);
  }
  for (const Kind kind : {Kind::kAdd, Kind::kSub, Kind::kMul, Kind::kDiv, Kind::kEqual, Kind::kGreater, Kind::kLess,
                          Kind::kAnd, Kind::kOr, Kind::kXor}) {
    table[std::string(name_of(kind))] = binary(kind);
  }
  table["GreaterOrEqual"] = binary(Kind::kGreaterEqual);
  table["LessOrEqual"] = binary(Kind::kLessEqual);
  table["BitwiseAnd"] = bitwise(Kind::kAnd);
  table["BitwiseNot"] = import_bitwise_not;
  table["BitwiseOr"] = bitwise(Kind::kOr);
  table["BitwiseXor"] = bitwise(Kind::kXor);
  table["Max"] = extremum(Kind::kMax);
  table["Min"] = extremum(Kind::kMin);
  table["Sum"] = import_sum;
  table["Mean"] = import_mean;
  table["Mod"] = import_mod;
  table["Pow"] = import_pow;
  table["PRelu"] = import_prelu;
  table["Relu"] = [](NodeView& node, Builder& b) { return relu(b, node.input()); };
  table["Clip"] = import_clip;
  table["IsInf"] = import_is_inf;
  table["Gelu"] = import_gelu;
  table["Swish"] = swish(1);
  table["Shrink"] = import_shrink;
  table["Where"] = [](NodeView& node, Builder& b) { return b.add(ops::Select{}, node.inputs()); };
  table["Cast"] = [](NodeView& node, Builder& b) { return cast(node, b, node.element_type("to", {})); };
  table["CastLike"] = [](NodeView& node, Builder& b) { return cast(node, b, node.type(1)); };
  table["com.microsoft.Gelu"] = unary(Function::kGelu);
  table["com.microsoft.BiasGelu"] = biased_gelu(Function::kGelu);
  table["com.microsoft.FastGelu"] = biased_gelu(Function::kGeluTanh);
  table["com.microsoft.QuickGelu"] = swish(1.702F);
}

}  // namespace npuc::frontend
