// QuantizeLinear and DequantizeLinear. With constant parameters they are Converts to and from an encoding.
#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/support/checked.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

// LPBQ is written as block scales that are themselves dequantized: small integers times a scale for each channel.
std::optional<BlockExpansion> expansion_of(const Builder& b, ValueId scale, const Encoding& encoding) {
  const Node* dequantized = b.graph().producer_if<ops::Convert>(scale);
  const Tensor* blocks = dequantized != nullptr ? b.graph().constant(dequantized->input()) : nullptr;
  if (blocks == nullptr || !blocks->type.encoding || !blocks->type.encoding->round_trips()) return std::nullopt;
  const Encoding& channels = *blocks->type.encoding;
  if (!channels.is_per_axis() || channels.axis == encoding.axis) return std::nullopt;
  const Ints multipliers = blocks->to_integers();
  if (channels.zero_point != std::vector<int32_t>(channels.zero_point.size(), 0) ||
      std::any_of(multipliers.begin(), multipliers.end(),
                  [](int64_t value) { return value < 0 || value > UINT8_MAX; })) {
    return std::nullopt;
  }
  return BlockExpansion{channels.axis.value_or(0), channels.scale, {multipliers.begin(), multipliers.end()}};
}

// Nothing if a parameter is known only at run time.
std::optional<Encoding> encoding_of(Builder& b, const Shape& shape, const QuantizationParameters& given,
                                    ElementType type) {
  if (!b.is_static(given.scale) || (given.zero_point && !b.is_static(*given.zero_point))) return std::nullopt;
  Encoding encoding{.dtype = to_dtype(type), .bits = bits_of(type)};
  if (const std::optional<Tensor> scale = b.value_of(given.scale)) encoding.scale = scale->to_floats();
  if (const std::optional<Tensor> zero_point = given.zero_point ? b.value_of(*given.zero_point) : std::nullopt) {
    for (const int64_t zero : zero_point->to_integers()) encoding.zero_point.push_back(static_cast<int32_t>(zero));
  }
  // The QOperator ops let the scale or the zero point be a scalar while the other is a vector.
  if (encoding.zero_point.size() <= 1) {
    encoding.zero_point.assign(encoding.scale.size(),
                               encoding.zero_point.empty() ? 0 : int32_t{encoding.zero_point[0]});
  }
  if (encoding.scale.size() == 1) encoding.scale.assign(encoding.zero_point.size(), float{encoding.scale[0]});

  if (encoding.scale.size() != 1) {
    encoding.axis = normalized_axis(given.axis, std::ssize(shape));
    encoding.block_size = given.block_size;
    if (encoding.is_per_block() ? b.shape(given.scale) != encoding.scale_shape(shape) : b.rank(given.scale) > 1) {
      fail("scales of shape {} do not fit data of shape {}", to_string(b.shape(given.scale)), to_string(shape));
    }
    if (encoding.is_per_block()) encoding.expansion = expansion_of(b, given.scale, encoding);
  }
  encoding.check(shape);
  return encoding;
}

// A parameter in a shape that broadcasts to the data.
ValueId spread(Builder& b, ValueId parameter, const Shape& data, const QuantizationParameters& given) {
  const int64_t rank = std::ssize(data);
  if (given.block_size == 0 || b.elements(parameter) == 1) return along_axis(b, parameter, given.axis, rank);
  const int64_t axis = normalized_axis(given.axis, rank);
  require(b.rank(parameter) == rank, "block scales need the rank of the data");
  Shape blocks = b.shape(parameter);
  Shape joined = blocks;
  joined[axis] = checked_mul(blocks[axis], given.block_size);
  blocks.insert(blocks.begin() + axis + 1, 1);
  const ValueId column = b.reshape(parameter, blocks);
  blocks[axis + 1] = given.block_size;
  return b.slice(b.reshape(b.expand(column, blocks), joined), axis, 0, data[axis]);
}

Values run_time_operands(Builder& b, ValueId data, const QuantizationParameters& given, ElementType type) {
  const ValueId zero_point = given.zero_point ? *given.zero_point : b.scalar(0, to_dtype(type));
  return {data, spread(b, given.scale, b.shape(data), given), spread(b, zero_point, b.shape(data), given)};
}

QuantizationParameters parameters_of(NodeView& node) {
  const int64_t block_size = node.integer("block_size", 0);
  require(block_size >= 0, "its block size is {}", block_size);
  return {node.input(1), node.optional_input(2), node.integer("axis", 1), block_size};
}

Results import_quantize(NodeView& node, Builder& b) {
  node.ignore({"saturate"});
  ElementType type = node.element_type("output_dtype", ElementType::kUInt8);
  if (node.has_input(2)) type = node.type(2);
  const ValueId real = b.cast(node.input(), DataType::kFloat32);
  QuantizationParameters given = parameters_of(node);
  const ElementType precision = node.element_type("precision", ElementType::kFloat32);
  if (precision == ElementType::kFloat32) return {quantize(b, real, given, type), type};
  require(precision == ElementType::kFloat16, "a division in {} is not supported", to_string(precision));
  const auto halved = [&](ValueId x) { return b.cast(b.cast(x, DataType::kFloat16), DataType::kFloat32); };
  const ValueId divisor = halved(spread(b, given.scale, b.shape(real), given));
  const ValueId quotient = halved(b.binary(Builder::Kind::kDiv, halved(real), divisor));
  given.scale = b.filled(b.shape(given.scale), 1);
  return {quantize(b, quotient, given, type), type};
}

Results import_dequantize(NodeView& node, Builder& b) {
  if (node.has_input(2) && node.type(2) != node.type(0)) {
    fail("the data is {} and its zero point is {}", to_string(node.type(0)), to_string(node.type(2)));
  }
  const ValueId integers = node.input();
  return {dequantize(b, integers, parameters_of(node), node.type(0)), node.element_type("output_dtype", node.type(1))};
}

}  // namespace

ValueId quantize(Builder& b, ValueId real, const QuantizationParameters& parameters, ElementType type) {
  if (const auto encoding = encoding_of(b, b.shape(real), parameters, type)) return b.quantize(real, *encoding);
  return b.add(ops::QuantizeLinear{bits_of(type) < 8 ? bits_of(type) : 0},
               run_time_operands(b, real, parameters, type));
}

ValueId dequantize(Builder& b, ValueId integers, const QuantizationParameters& parameters, ElementType type) {
  if (const auto encoding = encoding_of(b, b.shape(integers), parameters, type))
    return b.dequantize(integers, *encoding);
  return b.add(ops::DequantizeLinear{}, run_time_operands(b, integers, parameters, type));
}

void add_quantization_importers(Importers& table) {
  table["QuantizeLinear"] = table["com.microsoft.QuantizeLinear"] = import_quantize;
  table["DequantizeLinear"] = table["com.microsoft.DequantizeLinear"] = import_dequantize;
  table["DynamicQuantizeLinear"] = [](NodeView& node, Builder& b) {
    return b.add_all(ops::DynamicQuantizeLinear{}, {node.input()});
  };
}

}  // namespace npuc::frontend
