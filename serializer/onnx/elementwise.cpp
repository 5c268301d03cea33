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

// HTP takes 16-bit slopes only on the last axis. On a matrix they stay there when ONNX Runtime moves Transposes.
bool needs_matrix_form(const GraphWriter& w) {
  const TensorType& input = w.input_type();
  const TensorType& slope = w.input_type(1);
  const std::optional<Encoding>& result = w.output_type().encoding;
  return slope.encoding && size_of(slope.dtype) == 2 && slope.rank() == 1 && slope.elements() > 1 && input.rank() > 2 &&
         input.shape == w.output_type().shape && input.encoding && input.encoding->is_per_tensor() && result &&
         result->is_per_tensor() && result->round_trips();
}

std::string write_prelu_on_matrix(GraphWriter& w) {
  const TensorType& output = w.output_type();
  const TensorType matrix{
      output.dtype, {output.elements() / output.shape.back(), output.shape.back()}, output.encoding};
  const std::string x = write_inner_reshape(w, w.input(), w.input_type(), matrix.shape);
  return write_reshape(w, w.requantize(w.emit("PRelu", {x, w.input(1)}), matrix), matrix.shape, output.shape);
}

// At 16 bits, HTP merges Min(x, constant) and a later Max(x, constant) into a wrong clamp, even across a Transpose. It
// leaves alone a Min whose constant comes first.
Names bound_first_at_16_bits(std::string x, std::string bound, const TensorType& result) {
  if (result.encoding && size_of(result.dtype) == 2) return {std::move(bound), std::move(x)};
  return {std::move(x), std::move(bound)};
}

Names write_binary(const ops::Binary& op, GraphWriter& w) {
  using enum ops::Binary::Kind;
  if (op.kind == kPrelu && needs_matrix_form(w)) return {write_prelu_on_matrix(w)};
  Names inputs = w.inputs();
  switch (op.kind) {
    case kFMod:
      return {w.emit("Mod", inputs, {{"fmod", int64_t{1}}})};
    case kMin:
      if (w.constant_input(1) == nullptr || w.input_type(1).elements() > 1) break;
      return {w.emit("Min", bound_first_at_16_bits(inputs[0], inputs[1], w.output_type()))};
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
  if (op.kind == kMod && is_float(dtype)) {  // ONNX has it on integers only.
    const std::string rest = w.emit("Mod", inputs, {{"fmod", int64_t{1}}});
    const std::string signs = w.emit("Mul", {w.emit("Sign", {rest}), w.input(1)});
    return {w.emit("Where", {w.emit("Less", {signs, w.scalar(0, dtype)}), w.emit("Add", {rest, w.input(1)}), rest})};
  }
  if (op.kind == kPrelu && w.input_type().shape != w.output_type().shape) {  // ONNX broadcasts only the slope.
    inputs[0] = w.emit("Expand", {inputs[0], w.ints(w.output_type().shape)});
  }
  return {w.emit(std::string(op.label()), inputs)};
}

// Real values that come straight from the input's DQ, and go to the output's Q. ONNX Runtime merges Q, DQ, Q, DQ of one
// type into a pair with an encoding of its own making, after which HTP misreads the next op's bias. A Max with the
// lowest value changes nothing, and keeps the pairs apart.
std::string kept_apart(GraphWriter& w, const std::string& x) {
  const std::optional<Encoding>& from = w.input_type().encoding;
  const std::optional<Encoding>& to = w.output_type().encoding;
  if (!from || !to || from == to || from->dtype != to->dtype || w.constant_input(0) != nullptr) return x;
  if (!from->is_per_tensor() || !to->is_per_tensor() || !to->round_trips() || size_of(to->dtype) > 2) return x;
  return w.emit("Max", {x, w.constant(Tensor::from_integers({to->dtype, {}, to}, Ints{to->min()}))});
}

Names write_clamp_op(const ops::Clamp& op, GraphWriter& w) {
  const std::string x = w.input();
  const std::string clamped = write_clamp(w, x, op.bounds, w.output_type(), w.input_type().encoding);
  return {clamped == x ? kept_apart(w, x) : clamped};
}

Names write_select(const ops::Select& /*unused*/, GraphWriter& w) { return {w.emit("Where", w.inputs())}; }

Names write_convert(const ops::Convert& /*unused*/, GraphWriter& w) { return {kept_apart(w, w.input())}; }

Names write_reinterpret(const ops::Reinterpret& /*unused*/, GraphWriter& w) { return {w.stored_input()}; }

Names write_cast(const ops::Cast& op, GraphWriter& w) {
  const DataType from = w.input_type().dtype;
  const bool needs_step =
      (from == DataType::kBool || from == DataType::kUInt8) && op.to == DataType::kInt64;  // HTP lacks those.
  return {w.cast(needs_step ? w.cast(w.input(), DataType::kInt32) : w.input(), op.to)};
}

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

// A bound that is left out of a Clip is the largest finite number, which would turn an infinity into that. At rank 5
// HTP has no float Max or Min, so there the infinite bound is written out.
std::string write_float_clamp(GraphWriter& w, const std::string& x, const ops::Bounds& bounds, int64_t rank) {
  if (bounds == ops::Bounds::relu()) return w.emit("Relu", {x});
  if (rank < 5 && bounds.max == ops::Bounds::kInfinity) return w.emit("Max", {x, w.scalar(bounds.min)});
  if (rank < 5 && bounds.min == -ops::Bounds::kInfinity) return w.emit("Min", {x, w.scalar(bounds.max)});
  return w.emit("Clip", {x, w.scalar(bounds.min), w.scalar(bounds.max)});
}

}  // namespace

// HTP miscomputes a quantized Clip, so each side that matters is a Max or a Min with the quantized bound. That is
// exact, since quantizing keeps order.
std::string write_clamp(GraphWriter& w, std::string x, const ops::Bounds& bounds, const TensorType& type,
                        const std::optional<Encoding>& unclamped) {
  if (bounds.is_unbounded()) return x;
  if (!type.encoding || !type.encoding->is_per_tensor() || !type.encoding->round_trips()) {
    return write_float_clamp(w, x, bounds, type.rank());
  }
  const Encoding& encoding = *type.encoding;
  bool is_closed = unclamped.has_value();  // Whether `x` comes out of a DQ.
  const auto apply = [&](const std::string& op_type, float bound) {
    if (!is_closed) x = w.requantize(x, type);
    const bool is_relu = bounds == ops::Bounds::relu() && (!is_closed || unclamped == encoding);
    if (is_relu) {
      x = w.emit("Relu", {x});
    } else {
      const std::string limit = w.constant(Tensor::from_floats({type.dtype, {}, encoding}, {&bound, 1}));
      x = w.emit(op_type, op_type == "Min" ? bound_first_at_16_bits(x, limit, type) : Names{x, limit});
    }
    is_closed = false;
  };
  if (encoding.quantize(bounds.min) > encoding.min()) apply("Max", bounds.min);
  if (encoding.quantize(bounds.max) < encoding.max()) apply("Min", bounds.max);
  return x;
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
