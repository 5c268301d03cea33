// Imports the QOperator ops, which have quantization built in. Each becomes DequantizeLinear, the float op,
// QuantizeLinear.
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Function = ops::Unary::Kind;
using Kind = Builder::Kind;

// Dequantizes the operand at `index`, whose scale and zero point are the next two. `axis` matters if those are vectors.
ValueId real_input(NodeView& node, Builder& b, size_t index, int64_t axis = 1) {
  const ValueId integers = node.input(index);
  return dequantize(b, integers, {node.input(index + 1), node.optional_input(index + 2), axis}, node.type(index));
}

// Quantizes a result with the operand at `scale`, and the zero point after it. With no zero point, the type is that of
// the operand `like`.
Results quantized(NodeView& node, Builder& b, ValueId real, size_t scale, size_t like = 0, int64_t axis = 1) {
  const ElementType type = node.type(node.has_input(scale + 1) ? scale + 1 : like);
  return {quantize(b, real, {node.input(scale), node.optional_input(scale + 1), axis}, type), type};
}

// An int32 bias counts in steps of the product of the two operands' scales.
ValueId real_bias(NodeView& node, Builder& b, size_t index, float factor = 1) {
  const ValueId data_scale = b.reshape(node.input(1), {});
  const ValueId scale = b.scaled(b.binary(Kind::kMul, data_scale, node.input(4)), factor);
  ValueId bias = node.input(index);
  if (b.elements(scale) > 1) bias = b.expand(bias, broadcast(b.shape(bias), b.shape(scale)));
  return dequantize(b, bias, {scale, {}, -1}, node.type(index));
}

// ONNX Runtime's optimizer flags the ops that it has moved to NHWC.
template <class Compute>
ValueId in_own_layout(NodeView& node, Builder& b, ValueId x, Compute compute) {
  const int64_t rank = b.rank(x);
  if (!node.flag("channels_last") || rank < 3) return compute(x);
  return b.transpose(compute(b.transpose(x, moving_axis(rank, rank - 1, 1))), moving_axis(rank, 1, rank - 1));
}

Results import_conv(NodeView& node, Builder& b) {
  const ValueId result = in_own_layout(node, b, real_input(node, b, 0), [&](ValueId x) {
    Values inputs = {x, real_input(node, b, 3, 0)};
    if (node.has_input(8)) inputs.push_back(real_bias(node, b, 8));
    return convolve(node, b, inputs);
  });
  return quantized(node, b, result, 6);
}

// A parameter of a matrix is a scalar, a vector along `axis`, or already in a shape that broadcasts.
ValueId matrix_parameter(Builder& b, ValueId parameter, int64_t axis, ValueId matrix) {
  return b.rank(parameter) > 1 ? parameter : along_axis(b, parameter, axis, b.rank(matrix));
}

ValueId real_matrix(NodeView& node, Builder& b, size_t index, size_t scale, size_t zero_point, int64_t axis) {
  const ValueId integers = node.input(index);
  const QuantizationParameters given{node.input(scale), node.optional_input(zero_point), axis};
  if (b.rank(given.scale) <= 1) return dequantize(b, integers, given, node.type(index));
  const ValueId zero = given.zero_point ? *given.zero_point : b.scalar(0, b.dtype(integers));
  return b.add(ops::DequantizeLinear{}, {integers, given.scale, matrix_parameter(b, zero, axis, integers)});
}

Results import_quantized_matmul(NodeView& node, Builder& b) {
  const ValueId left = real_matrix(node, b, 0, 1, 2, -2);
  return quantized(node, b, matmul(b, left, real_matrix(node, b, 3, 4, 5, -1)), 6, 0, -2);
}

// In QGemm, alpha scales the bias too, and the result may stay float.
Results import_quantized_gemm(NodeView& node, Builder& b) {
  const ValueId left = real_input(node, b, 0);
  const ValueId right = real_input(node, b, 3, node.flag("transB") ? 0 : 1);
  const std::optional<ValueId> bias =
      node.has_input(6) ? std::optional(real_bias(node, b, 6, node.real("alpha", 1))) : std::nullopt;
  const ValueId result = gemm(node, b, left, right, bias);
  return node.has_input(7) ? quantized(node, b, result, 7) : Results(result, ElementType::kFloat32);
}

Importer quantized_binary(Kind kind) {
  return [kind](NodeView& node, Builder& b) {
    const ValueId left = real_input(node, b, 0);
    return quantized(node, b, b.binary(kind, left, real_input(node, b, 3)), 6);
  };
}

// An op of one operand.
template <class Compute>
Importer quantized_unary(Compute compute) {
  return
      [compute](NodeView& node, Builder& b) { return quantized(node, b, compute(node, b, real_input(node, b, 0)), 3); };
}

ValueId sigmoid(NodeView& /*unused*/, Builder& b, ValueId x) { return b.unary(Function::kSigmoid, x); }

ValueId leaky_relu(NodeView& node, Builder& b, ValueId x) {
  return b.add(activation(Function::kLeakyRelu, node.find<float>("alpha")), {x});
}

ValueId softmax_of_opset(NodeView& node, Builder& b, ValueId x) {
  return softmax(b, x, node.integer("axis", -1), node.get<int64_t>("opset"), false);
}

ValueId average_pool(NodeView& node, Builder& b, ValueId x) {
  return in_own_layout(node, b, x, [&](ValueId image) {
    return b.add(pool_of(node, ops::Pool::Kind::kAverage, b.shape(image)), {image});
  });
}

ValueId global_average_pool(NodeView& node, Builder& b, ValueId x) {
  return in_own_layout(node, b, x, [&](ValueId image) { return global_pool(b, image, ops::Pool::Kind::kAverage); });
}

Results import_quantized_concat(NodeView& node, Builder& b) {
  Values parts = {real_input(node, b, 2)};
  for (size_t index = 5; index < node.input_count(); index += 3) parts.push_back(real_input(node, b, index));
  const int64_t axis = normalized_axis(node.get<int64_t>("axis"), node.rank(2));
  return quantized(node, b, b.add(ops::Concat{axis}, parts), 0, 2);
}

Results import_where(NodeView& node, Builder& b) {
  return quantized(node, b, b.add(ops::Select{}, {node.input(0), real_input(node, b, 1), real_input(node, b, 4)}), 7,
                   1);
}

// The operand as int32, less its zero point. ConvInteger and MatMulInteger take their zero points after both operands.
ValueId centered(NodeView& node, Builder& b, size_t index, int64_t axis) {
  const ValueId x = b.cast(node.input(index), DataType::kInt32);
  if (!node.has_input(index + 2)) return x;
  return b.binary(Kind::kSub, x, matrix_parameter(b, b.cast(node.input(index + 2), DataType::kInt32), axis, x));
}

Results import_conv_integer(NodeView& node, Builder& b) {
  return convolve(node, b, {centered(node, b, 0, 1), centered(node, b, 1, 0)});
}

Results import_matmul_integer(NodeView& node, Builder& b) {
  const ValueId left = centered(node, b, 0, -2);
  return matmul(b, left, centered(node, b, 1, -1));
}

ValueId with_bias(NodeView& node, Builder& b, ValueId product, size_t index) {
  return node.has_input(index) ? b.binary(Kind::kAdd, product, node.input(index)) : product;
}

Results import_matmul_to_float(NodeView& node, Builder& b) {
  const ValueId left = real_matrix(node, b, 0, 2, 4, -2);
  return with_bias(node, b, matmul(b, left, real_matrix(node, b, 1, 3, 5, -1)), 6);
}

Results import_dynamic_matmul(NodeView& node, Builder& b) {
  const ValueId left = b.add(ops::DequantizeLinear{}, b.add_all(ops::DynamicQuantizeLinear{}, {node.input()}));
  return with_bias(node, b, matmul(b, left, real_matrix(node, b, 1, 2, 3, -1)), 4);
}

// Unpacks rows of unsigned `bits`-bit fields, the first in the lowest bits, into a matrix of signed integers, with the
// middle of the range as 0.
ValueId unpacked_fields(Builder& b, const Tensor& packed, int64_t bits, int64_t rows, int64_t columns) {
  const std::span<const uint8_t> bytes = packed.values<uint8_t>();
  const int64_t row_bytes = std::ssize(bytes) / rows;
  if (std::ssize(bytes) % rows != 0 || row_bytes * 8 / bits < columns) {
    fail("{} does not hold {} rows of {} values of {} bits", to_string(packed.type), rows, columns, bits);
  }
  std::vector<int8_t> values;
  values.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t bit = 0; bit < columns * bits; bit += bits) {
      const int field = bytes[row * row_bytes + bit / 8] >> (bit % 8) & ((1 << bits) - 1);
      values.push_back(static_cast<int8_t>(field - (1 << (bits - 1))));
    }
  }
  return b.constant(Tensor::of({rows, columns}, values));
}

ElementType signed_type(int64_t bits) {
  require(bits == 2 || bits == 4 || bits == 8, "weights of {} bits are not supported; 2, 4 and 8 are", bits);
  if (bits == 8) return ElementType::kInt8;
  return bits == 4 ? ElementType::kInt4 : ElementType::kInt2;
}

// The term to subtract from a product whose weight has float zero points: each block's sum of the data, times its
// offset. This lets the weight itself stay in integers.
ValueId block_offsets(Builder& b, ValueId x, ValueId offsets, int64_t block_size) {
  const int64_t blocks = b.shape(offsets)[1];
  Shape shape = b.shape(x);
  shape.back() = blocks;
  const ValueId whole = b.resize_axis(x, b.rank(x) - 1, checked_mul(blocks, block_size));
  const ValueId in_blocks = b.reshape(whole, {element_count(shape), block_size});
  const ValueId sums = b.reshape(b.add(ops::Reduce{ops::Reduce::Kind::kSum, {1}}, {in_blocks}), shape);
  return b.add(ops::MatMul{.transpose_b = true}, {sums, offsets});
}

// A weight [N, K] in blocks along K.
Results import_matmul_n_bits(NodeView& node, Builder& b) {
  node.ignore({"accuracy_level"});
  const int64_t bits = node.integer("bits", 4);
  const auto rows = node.get<int64_t>("N");
  const auto columns = node.get<int64_t>("K");
  const auto block_size = node.get<int64_t>("block_size");
  const ElementType type = signed_type(bits);
  require(rows > 0 && columns > 0 && block_size > 0, "its N, K and block_size must be positive");
  require(!node.has_input(4), "g_idx is not supported");
  const bool has_float_zeros = node.has_input(3) && node.type(3) != ElementType::kUInt8;
  const ValueId integers = unpacked_fields(b, node.constant(1, "weight"), bits, rows, columns);
  const int64_t blocks = ceil_div(columns, block_size);
  QuantizationParameters parameters{b.reshape(node.input(2), {rows, blocks}), {}, 1, block_size};
  if (node.has_input(3) && !has_float_zeros) {
    parameters.zero_point = unpacked_fields(b, node.constant(3, "zero points"), bits, rows, blocks);
  }
  const ValueId weight = dequantize(b, integers, parameters, type);
  ValueId product = b.add(ops::MatMul{.transpose_b = true}, {node.input(), weight});
  if (has_float_zeros) {
    const ValueId zeros = b.binary(Kind::kSub, b.reshape(node.input(3), {rows, blocks}), 1 << (bits - 1));
    const ValueId offsets = b.binary(Kind::kMul, zeros, parameters.scale);
    product = b.binary(Kind::kSub, product, block_offsets(b, node.input(), offsets, block_size));
  }
  return with_bias(node, b, product, 5);
}

// An embedding in blocks. In uint8 its fields are packed along the last axis, as MatMulNBits packs them.
Results import_gather_block_quantized(NodeView& node, Builder& b) {
  const int64_t rank = node.rank();
  const int64_t bits = node.integer("bits", 4);
  const int64_t axis = normalized_axis(node.integer("quantize_axis", 1), rank);
  QuantizationParameters parameters{node.input(2), node.optional_input(3), axis, node.integer("block_size", 128)};
  require(parameters.block_size > 0 && node.rank(2) == rank, "its scales do not fit its data");
  ElementType type = node.type();
  ValueId integers = node.input();
  if (type == ElementType::kUInt8) {
    type = signed_type(bits);
    const auto fields = [&](size_t index, Shape shape) {
      const int64_t rows = element_count(std::span(shape).first(rank - 1));
      require(rows > 0, "its table is empty");
      return b.reshape(unpacked_fields(b, node.constant(index, "table"), bits, rows, shape.back()), shape);
    };
    Shape shape = node.shape();
    shape.back() *= 8 / bits;
    integers = fields(0, shape);
    if (node.has_input(3)) parameters.zero_point = fields(3, node.shape(2));
  }
  const ValueId table = dequantize(b, integers, parameters, type);
  const ops::Gather gather{normalized_axis(node.integer("gather_axis", 0), rank)};
  return {b.add(gather, {table, node.input(1)}), node.type(2)};
}

}  // namespace

void add_qoperator_importers(Importers& table) {
  table["QLinearConv"] = table["com.microsoft.QLinearConv"] = import_conv;
  table["QLinearMatMul"] = import_quantized_matmul;
  table["ConvInteger"] = import_conv_integer;
  table["MatMulInteger"] = import_matmul_integer;
  table["com.microsoft.QGemm"] = import_quantized_gemm;
  table["com.microsoft.QLinearAdd"] = quantized_binary(Kind::kAdd);
  table["com.microsoft.QLinearMul"] = quantized_binary(Kind::kMul);
  table["com.microsoft.QLinearSigmoid"] = quantized_unary(sigmoid);
  table["com.microsoft.QLinearLeakyRelu"] = quantized_unary(leaky_relu);
  table["com.microsoft.QLinearSoftmax"] = quantized_unary(softmax_of_opset);
  table["com.microsoft.QLinearAveragePool"] = quantized_unary(average_pool);
  table["com.microsoft.QLinearGlobalAveragePool"] = quantized_unary(global_average_pool);
  table["com.microsoft.QLinearConcat"] = import_quantized_concat;
  table["com.microsoft.QLinearWhere"] = import_where;
  table["com.microsoft.MatMulIntegerToFloat"] = import_matmul_to_float;
  table["com.microsoft.DynamicQuantizeMatMul"] = import_dynamic_matmul;
  table["com.microsoft.MatMulNBits"] = import_matmul_n_bits;
  table["com.microsoft.GatherBlockQuantized"] = import_gather_block_quantized;
}

}  // namespace npuc::frontend
