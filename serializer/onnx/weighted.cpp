// Convolutions, products and pools.
#include "core/ir/ops/weighted.h"

#include <algorithm>

#include "core/ir/ops/pool.h"
#include "core/rewrite/tensor_views.h"
#include "serializer/onnx/block_products.h"
#include "serializer/onnx/exporters.h"

namespace npuc::frontend {
namespace {

Attributes window_attributes(const ops::Window& window, const Shape& kernel) {
  Attributes attributes = {
      {"kernel_shape", kernel}, {"strides", window.strides}, {"pads", joined(window.pads_begin, window.pads_end)}};
  if (window.is_dilated()) attributes.push_back({"dilations", window.dilations});
  return attributes;
}

Attributes convolution_attributes(const GraphWriter& w, const ops::Window& window, int64_t groups) {
  Attributes attributes = window_attributes(window, ops::kernel_size(w.input_type(1).shape, false));
  attributes.push_back({"group", groups});
  return attributes;
}

// ONNX's ConvInteger takes only 8-bit integers. Our operands are 8-bit values less a zero point, so each is split into
// its positive and its negative part, which both fit a byte.
std::string write_integer_conv(GraphWriter& w, const Attributes& attributes) {
  const auto parts = [&](const std::string& x) -> Names {
    const auto positive = [&](const std::string& value) {
      return w.cast(w.emit("Max", {value, w.scalar(0, DataType::kInt32)}), DataType::kUInt8);
    };
    return {positive(x), positive(w.emit("Neg", {x}))};
  };
  const Names data = parts(w.input(0));
  const Names weight = parts(w.input(1));
  const auto difference = [&](const std::string& x) {
    return w.emit(
        "Sub", {w.emit("ConvInteger", {x, weight[0]}, attributes), w.emit("ConvInteger", {x, weight[1]}, attributes)});
  };
  std::string sum = w.emit("Sub", {difference(data[0]), difference(data[1])});
  if (w.input_count() < 3) return sum;
  Shape column(w.output_type().rank() - 1, 1);
  column[0] = w.output_type().shape[1];
  return w.emit("Add", {sum, write_reshape(w, w.input(2), {column[0]}, column)});
}

// Leaves out the clamp if the QuantizeLinear after the op already saturates at its bounds.
std::string write_fused_clamp(GraphWriter& w, const std::string& x, const ops::Bounds& bounds) {
  const std::optional<Encoding>& encoding = w.output_type().encoding;
  const bool saturates = encoding && encoding->is_movable() && encoding->quantize(bounds.min) == encoding->min() &&
                         encoding->quantize(bounds.max) == encoding->max();
  return saturates ? x : write_clamp(w, x, bounds);
}

Names write_conv(const ops::Conv& op, GraphWriter& w) {
  const Attributes attributes = convolution_attributes(w, op.window, op.groups);
  if (w.output_type().real().dtype == DataType::kInt32) return {write_integer_conv(w, attributes)};
  return {write_fused_clamp(w, w.emit("Conv", w.inputs(), attributes), op.clamp)};
}

Names write_conv_transpose(const ops::ConvTranspose& op, GraphWriter& w) {
  Attributes attributes = convolution_attributes(w, op.window, op.groups);
  attributes.push_back({"output_padding", op.output_padding});
  return {write_fused_clamp(w, w.emit("ConvTranspose", w.inputs(), attributes), op.clamp)};
}

Names write_fully_connected(const ops::FullyConnected& op, GraphWriter& w) {
  const TensorType& input = w.input_type();
  const TensorType& output = w.output_type();
  const int64_t rows = element_count(std::span(input.shape).first(input.rank() - 1));
  Names inputs = {write_inner_reshape(w, w.input(0), input, {rows, input.shape.back()})};
  const bool is_matmul = is_integer_block_product(w.graph(), w.node());
  for (size_t index = 1; index < w.input_count(); ++index)
    inputs.push_back(is_matmul ? w.constant(transposed(*w.constant_input(index), {1, 0})) : w.input(index));

  TensorType flat{output.dtype, {rows, output.shape.back()}};
  if (output.encoding && output.encoding->round_trips())
    flat.encoding = reshaped(*output.encoding, output.shape, flat.shape);
  const std::string sum = is_matmul ? w.emit("MatMul", inputs) : w.emit("Gemm", inputs, {{"transB", int64_t{1}}});
  const std::string product = write_fused_clamp(w, sum, op.clamp);
  if (output.rank() == 2) return {product};
  return {write_reshape(w, w.requantize(product, flat), flat.shape, output.shape)};
}

Names write_matmul(const ops::MatMul& op, GraphWriter& w) {
  const auto operand = [&](size_t index, bool is_transposed) {
    const TensorType& type = w.input_type(index);
    const std::string x = w.input(index);
    return is_transposed ? write_inner_transpose(w, x, type, moving_axis(type.rank(), type.rank() - 1, type.rank() - 2))
                         : x;
  };
  return {w.emit("MatMul", {operand(0, op.transpose_a), operand(1, op.transpose_b)})};
}

Names write_pool(const ops::Pool& pool, GraphWriter& w) {
  using enum ops::Pool::Kind;
  const std::string x = w.input();
  const Shape& shape = w.input_type().shape;
  if (pool.kind == kAverage && pool.kernel == Shape(shape.begin() + 2, shape.end()) && !pool.window.is_padded() &&
      !pool.window.is_dilated()) {
    return {w.emit("GlobalAveragePool", {x})};
  }
  Attributes attributes = window_attributes(pool.window, pool.kernel);
  if (pool.kind == kAverage && !pool.window.is_padded() && !pool.window.is_dilated() && !pool.ceil_mode) {
    // auto_pad=VALID, unlike pads of zero, keeps ONNX Runtime from folding a Pad into the pool.
    std::erase_if(attributes, [](const OnnxAttribute& attribute) { return attribute.name == "pads"; });
    attributes.push_back({"auto_pad", std::string("VALID")});
  }
  if (pool.ceil_mode) attributes.push_back({"ceil_mode", int64_t{1}});
  if (pool.kind == kAverage) attributes.push_back({"count_include_pad", as_int(pool.count_include_pad)});
  if (pool.kind == kLp) attributes.push_back({"p", pool.p});
  if (pool.indices == ops::Pool::Indices::kColumnMajor) attributes.push_back({"storage_order", int64_t{1}});
  return w.emit_all(std::string(pool.label()), {x}, pool.indices == ops::Pool::Indices::kNone ? 1 : 2, attributes);
}

}  // namespace

void add_weighted_exporters(Exporters& table) {
  table.add(write_conv);
  table.add(write_conv_transpose);
  table.add(write_fully_connected);
  table.add(write_matmul);
  table.add(write_pool);
}

}  // namespace npuc::frontend
