#include "core/ir/ops/elementwise.h"

#include "core/ir/ops/conversion.h"
#include "serializer/onnx/exporters.h"

namespace npuc::frontend {
namespace {

Names write_unary(const ops::Unary& op, GraphWriter& w) {
  using enum ops::Unary::Kind;
  if (op.kind == kGeluTanh) return {w.emit("Gelu", w.inputs(), {{"approximate", std::string("tanh")}})};
  Attributes attributes;
  if (op.kind >= kLeakyRelu && op.kind <= kSelu) attributes.push_back({"alpha", op.alpha});
  if (op.kind == kHardSigmoid) attributes.push_back({"beta", op.beta});
  if (op.kind == kSelu) attributes.push_back({"gamma", op.beta});
  return {w.emit(std::string(op.label()), w.inputs(), attributes)};
}

Names write_binary(const ops::Binary& op, GraphWriter& w) {
  using enum ops::Binary::Kind;
  Names inputs = w.inputs();
  switch (op.kind) {
    case kFMod:
      return {w.emit("Mod", inputs, {{"fmod", int64_t{1}}})};
    case kNotEqual:
      return {w.emit("Not", {w.emit("Equal", inputs)})};
    case kGreaterEqual:
      return {w.emit("GreaterOrEqual", inputs)};
    case kLessEqual:
      return {w.emit("LessOrEqual", inputs)};
    default:
      break;
  }
  const DataType dtype = w.input_type().real().dtype;
  if (op.kind == kMod && is_float(dtype)) {  // ONNX's Mod with fmod=0 takes integers only.
    const std::string rest = w.emit("Mod", inputs, {{"fmod", int64_t{1}}});
    const std::string signs = w.emit("Mul", {w.emit("Sign", {rest}), w.input(1)});
    return {w.emit("Where", {w.emit("Less", {signs, w.scalar(0, dtype)}), w.emit("Add", {rest, w.input(1)}), rest})};
  }
  if (op.kind == kPrelu && w.input_type().shape != w.output_type().shape) {  // ONNX broadcasts only the slope.
    inputs[0] = w.emit("Expand", {inputs[0], w.ints(w.output_type().shape)});
  }
  return {w.emit(std::string(op.label()), inputs)};
}

Names write_clamp_op(const ops::Clamp& op, GraphWriter& w) {
  const bool only_names_its_input = op.bounds.is_unbounded() && !w.output_type().encoding;
  return {only_names_its_input ? w.emit("Clip", {w.input()}) : write_clamp(w, w.input(), op.bounds)};
}

Names write_select(const ops::Select& /*unused*/, GraphWriter& w) { return {w.emit("Where", w.inputs())}; }

Names write_convert(const ops::Convert& /*unused*/, GraphWriter& w) { return {w.input()}; }

Names write_reinterpret(const ops::Reinterpret& /*unused*/, GraphWriter& w) { return {w.stored_input()}; }

Names write_cast(const ops::Cast& op, GraphWriter& w) { return {w.cast(w.input(), op.to)}; }

bool has_scalar_parameters(const GraphWriter& w) { return w.input_type(1).rank() == 0 && w.input_type(2).rank() == 0; }

Names write_quantize(const ops::QuantizeLinear& op, GraphWriter& w) {
  Encoding range = Encoding::per_tensor(w.output_type().dtype, 1, 0);
  const Names inputs = w.inputs();
  if (has_scalar_parameters(w) && op.bits == 0 && range.bits <= 16) return {w.emit("QuantizeLinear", inputs)};
  if (op.bits != 0) range.bits = static_cast<int>(op.bits);
  const std::string steps = w.cast(w.emit("Round", {w.emit("Div", {inputs[0], inputs[1]})}), DataType::kFloat64);
  const auto limit = [&](int64_t value) { return w.constant(Tensor::of<double>({}, {static_cast<double>(value)})); };
  const std::string shifted = w.emit("Add", {steps, w.cast(inputs[2], DataType::kFloat64)});
  return {w.cast(w.emit("Clip", {shifted, limit(range.min()), limit(range.max())}), range.dtype)};
}

Names write_dequantize(const ops::DequantizeLinear& /*unused*/, GraphWriter& w) {
  const Names inputs = w.inputs();
  if (has_scalar_parameters(w) && w.input_type().dtype != DataType::kInt32) return {w.emit("DequantizeLinear", inputs)};
  const std::string steps = w.emit("Sub", {w.cast(inputs[0], DataType::kInt32), w.cast(inputs[2], DataType::kInt32)});
  return {w.emit("Mul", {w.cast(steps, DataType::kFloat32), inputs[1]})};
}

Names write_dynamic_quantize(const ops::DynamicQuantizeLinear& /*unused*/, GraphWriter& w) {
  return w.emit_all("DynamicQuantizeLinear", w.inputs(), 3);
}

}  // namespace

// An infinite bound is written explicitly. An omitted bound means the largest finite number, and would clip an
// infinity.
std::string write_clamp(GraphWriter& w, const std::string& x, const ops::Bounds& bounds) {
  if (bounds.is_unbounded()) return x;
  if (bounds == ops::Bounds::relu()) return w.emit("Relu", {x});
  return w.emit("Clip", {x, w.scalar(bounds.min), w.scalar(bounds.max)});
}

void add_elementwise_exporters(Exporters& table) {
  table.add(write_unary);
  table.add(write_binary);
  table.add(write_clamp_op);
  table.add(write_select);
  table.add(write_convert);
  table.add(write_reinterpret);
  table.add(write_cast);
  table.add(write_quantize);
  table.add(write_dequantize);
  table.add(write_dynamic_quantize);
}

}  // namespace npuc::frontend
