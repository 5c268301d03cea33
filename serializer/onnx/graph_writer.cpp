#include "serializer/onnx/graph_writer.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::frontend {
namespace {

bool is_quantization(const OnnxNode& node) {
  return node.op_type == "QuantizeLinear" || node.op_type == "DequantizeLinear";
}

// Opset 21 has 4-bit types and no 2-bit ones.
int packed_width(const TensorType& type) {
  return type.encoding && type.encoding->bits <= 4 && size_of(type.dtype) == 1 ? 4 : 0;
}

Shape parameter_shape(const Encoding& encoding, const Shape& data) {
  if (encoding.is_per_tensor()) return {};
  return encoding.is_per_block() ? encoding.scale_shape(data) : Shape{std::ssize(encoding.scale)};
}

bool has_zero_points(const Encoding& encoding) {
  return std::any_of(encoding.zero_point.begin(), encoding.zero_point.end(), [](int32_t zero) { return zero != 0; });
}

// The zero points, in a shape that broadcasts to the data.
Tensor zero_point_column(const Encoding& encoding, const Shape& data) {
  require(!encoding.is_per_block(), "ONNX cannot hold this op on int32 in blocks");
  return Tensor::of(encoding.scale_shape(data), encoding.zero_point);
}

// Ranks the nodes that share a source; the highest takes its name. The ops that a rewrite puts around another must not.
// A convolution or a matrix product is most likely the original op, and next one that writes a tensor of the user's
// model.
int claim_to_name(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>()) return 0;
  if (node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>()) return 1;
  if (ops::is_weighted(node.op) || node.op.is<ops::MatMul>()) return 6;
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary != nullptr && (binary->kind == ops::Binary::Kind::kMax || binary->kind == ops::Binary::Kind::kMin))
    return 2;  // A Max or a Min often stands for a Convert.
  return (node.op.selects_values() ? 2 : 3) + (graph.origins(node.output()).empty() ? 0 : 2);
}

}  // namespace

GraphWriter::GraphWriter(const Graph& graph) : graph_(graph) {
  result_.name = graph.name;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    tensor_names_.reserve(graph.value_name(static_cast<ValueId>(index)));
  }
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.sources.empty()) continue;
    int& best = best_claims_[node.sources[0]];
    best = std::max(best, claim_to_name(graph, node));
  }
  const auto declare = [&](const Port& port) {
    return ValueInfo::of(port.name, element_type_of(graph.type(port.value).dtype), graph.shape(port.value));
  };
  for (const Port& port : graph.inputs()) {
    result_.inputs.push_back(declare(port));
    stored_[port.value] = port.name;
  }
  for (const Port& port : graph.outputs()) {
    result_.outputs.push_back(declare(port));
    const Node* producer = graph.producer(port.value);
    if (producer == nullptr || !producer->op.is_on_stored_values() || graph.is_output(producer->input())) continue;
    port_names_.emplace(producer->input(), port.name);
  }
}

OnnxGraph GraphWriter::finish() && { return std::move(result_); }

void GraphWriter::begin(const Node& node) {
  node_ = &node;
  first_of_node_ = result_.nodes.size();
}

// The float result takes the value's name, as in the float model, unless the quantized result is a graph output and so
// needs it.
void GraphWriter::end(const Names& results) {
  for (size_t index = 0; index < results.size(); ++index) {
    const ValueId value = node_->output(index);
    const bool is_port = graph_.is_output(value) || port_names_.contains(value);
    const std::string& own_name = graph_.value_name(value);
    std::string name = port_names_.contains(value) ? port_names_.at(value) : own_name;
    std::string result = results[index];
    if (graph_.encoding(value) && !node_->op.is_on_stored_values()) {
      const bool is_computed = first_of_node_ < result_.nodes.size() && !is_quantization(result_.nodes.back());
      if (is_computed && !graph_.is_output(value) && rename(result, own_name)) {
        result = own_name;
        if (!is_port) name = tensor_names_.make(own_name + "_quantized");
      }
      result = quantize(result, graph_.type(value), parameters(value));
    }
    if (rename(result, name)) {
      result = name;
    } else if (is_port && result != name) {
      rename(copy(result, graph_.type(value)), name);
      result = name;
    }
    stored_[value] = result;
  }
  declare_uninferred_shape();
  name_nodes_after_sources();
}

// Declares the shape of a GroupNormalization's result. ONNX infers none, and Qualcomm's compiler refuses whatever reads
// a tensor without one.
void GraphWriter::declare_uninferred_shape() {
  if (first_of_node_ == result_.nodes.size() || result_.nodes.back().op_type != "GroupNormalization" ||
      graph_.is_output(node_->output()))
    return;
  const TensorType& type = output_type();
  result_.value_infos.push_back(
      ValueInfo::of(result_.nodes.back().outputs[0], element_type_of(type.dtype), type.shape));
}

// Renames a tensor if the current node's own ONNX nodes write it.
bool GraphWriter::rename(const std::string& from, const std::string& to) {
  const std::string old_name = from;  // NOLINT(performance-unnecessary-copy-initialization): it may be what changes
  bool is_written = false;
  for (OnnxNode& node : std::span(result_.nodes).subspan(first_of_node_)) {
    if (is_written) std::replace(node.inputs.begin(), node.inputs.end(), old_name, to);
    for (std::string& output : node.outputs) {
      if (output != old_name) continue;
      output = to;
      is_written = true;
    }
  }
  return is_written;
}

// The node that does the work takes the source's name, and the others are named after it.
void GraphWriter::name_nodes_after_sources() {
  const std::span<OnnxNode> nodes = std::span(result_.nodes).subspan(first_of_node_);
  const auto weight = [](const OnnxNode& node) {
    if (node.op_type == "Conv" || node.op_type == "ConvTranspose" || node.op_type == "Gemm" || node.op_type == "MatMul")
      return 2;
    return is_quantization(node) ? 0 : 1;
  };
  const auto main = std::max_element(nodes.begin(), nodes.end(),
                                     [&](const OnnxNode& a, const OnnxNode& b) { return weight(a) < weight(b); });
  const std::string source = node_->sources.empty() ? std::string(node_->op.label()) : node_->sources[0];
  const bool yields = claim_to_name(graph_, *node_) < best_claims_[source];
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    node->name = node_names_.make(node == main && !yields ? source : source + "/" + node->op_type);
  }
}

Names GraphWriter::emit_all(const std::string& op_type, Names inputs, size_t outputs, Attributes attributes) {
  OnnxNode node{.op_type = op_type, .inputs = std::move(inputs), .attributes = std::move(attributes)};
  while (node.outputs.size() < outputs) {
    node.outputs.push_back(tensor_names_.make(graph_.value_name(node_->output()) + "/" + op_type));
  }
  return result_.nodes.emplace_back(std::move(node)).outputs;
}

std::string GraphWriter::initializer(const std::string& name, const Tensor& tensor, int bits) {
  return result_.initializers.emplace_back(encode(tensor_names_.make(name), tensor, bits)).name;
}

std::string GraphWriter::constant(const Tensor& tensor) {
  const int bits = packed_width(tensor.type);
  const std::string name = initializer(graph_.value_name(node_->output()) + "/constant", tensor, bits);
  return tensor.type.encoding ? dequantize(name, tensor.type, parameters(name, tensor.type, bits)) : name;
}

std::string GraphWriter::scalar(float value, DataType dtype) {
  return constant(Tensor::from_floats({dtype, {}}, {&value, 1}));
}

std::string GraphWriter::cast(const std::string& x, DataType to) {
  return emit("Cast", {x}, {{"to", static_cast<int64_t>(element_type_of(to))}});
}

// Integers are copied by a Cast: Qualcomm's compiler turns an Identity from an input to an output into a Transpose,
// which takes few integer types.
std::string GraphWriter::copy(const std::string& x, const TensorType& type) {
  const bool is_integer = !type.encoding && (type.dtype == DataType::kUInt8 || type.dtype == DataType::kInt32);
  return is_integer ? cast(x, type.dtype) : emit("Identity", {x});
}

// Only a constant is packed. Few ops take a 4-bit tensor, and no caller can pass one.
int GraphWriter::packed_bits(ValueId value) const {
  const std::span<const Use> uses = graph_.uses(value);
  const auto reads_integers = [&](Use use) { return graph_.node(use.node).op.is_on_stored_values(); };
  if (graph_.constant(value) == nullptr || std::any_of(uses.begin(), uses.end(), reads_integers)) return 0;
  return packed_width(graph_.type(value));
}

std::string GraphWriter::stored(ValueId value) {
  if (!stored_.contains(value)) {
    result_.initializers.push_back(encode(graph_.value_name(value), *graph_.constant(value), packed_bits(value)));
    stored_[value] = graph_.value_name(value);
  }
  return stored_.at(value);
}

// Each reader gets a DequantizeLinear of its own, which is how execution providers group them.
std::string GraphWriter::input(size_t index) {
  const ValueId value = node_->input(index);
  const std::string name = stored(value);
  return graph_.encoding(value) ? dequantize(name, graph_.type(value), parameters(value)) : name;
}

Names GraphWriter::inputs() {
  Names names;
  for (size_t index = 0; index < input_count(); ++index) names.push_back(input(index));
  return names;
}

const GraphWriter::Parameters& GraphWriter::parameters(ValueId value) {
  if (!parameters_.contains(value)) {
    parameters_[value] = parameters(graph_.value_name(value), graph_.type(value), packed_bits(value));
  }
  return parameters_.at(value);
}

GraphWriter::Parameters GraphWriter::parameters(const std::string& name, const TensorType& type, int bits) {
  if (!type.encoding) return {};
  const Encoding& encoding = *type.encoding;
  const Shape shape = parameter_shape(encoding, type.shape);
  Parameters result;
  if (const std::optional<BlockExpansion>& expansion = encoding.expansion) {
    Tensor multipliers = Tensor::of(shape, expansion->multiplier);
    multipliers.type.encoding = Encoding::per_axis(DataType::kUInt8, expansion->channel_scale, expansion->channel_axis);
    result.operands.push_back(constant(multipliers));
  } else {
    result.operands.push_back(initializer(name + "_scale", Tensor::of(shape, encoding.scale)));
  }
  Ints zero_points(encoding.zero_point.begin(), encoding.zero_point.end());
  // ONNX allows only 0 as an int32 zero point.
  if (type.dtype == DataType::kInt32) zero_points.assign(zero_points.size(), 0);
  result.operands.push_back(
      initializer(name + "_zero_point", Tensor::from_integers({type.dtype, shape}, zero_points), bits));
  if (encoding.axis) result.attributes.push_back({"axis", *encoding.axis});
  if (encoding.is_per_block()) result.attributes.push_back({"block_size", encoding.block_size});
  return result;
}

std::string GraphWriter::quantize(const std::string& real, const TensorType& type, const Parameters& parameters) {
  if (!type.encoding) return real;
  const Encoding& encoding = *type.encoding;
  const auto saturated = [&](const std::string& x) {
    const auto limit = [&](int64_t value) { return constant(Tensor::of<double>({}, {static_cast<double>(value)})); };
    return cast(emit("Clip", {x, limit(encoding.min()), limit(encoding.max())}), type.dtype);
  };
  if (type.dtype == DataType::kInt32) {  // QuantizeLinear cannot write int32.
    const std::string zero_points = cast(constant(zero_point_column(encoding, type.shape)), DataType::kFloat64);
    const std::string scales = constant(Tensor::of(encoding.scale_shape(type.shape), encoding.scale));
    const std::string steps = cast(emit("Round", {emit("Div", {real, scales})}), DataType::kFloat64);
    return saturated(emit("Add", {steps, zero_points}));
  }
  const std::string integers =
      emit("QuantizeLinear", {real, parameters.operands[0], parameters.operands[1]}, parameters.attributes);
  return encoding.bits == 8 * size_of(type.dtype) ? integers : saturated(cast(integers, DataType::kFloat64));
}

std::string GraphWriter::dequantize(const std::string& integers, const TensorType& type, const Parameters& parameters) {
  std::string x = integers;
  if (type.encoding && type.dtype == DataType::kInt32 && has_zero_points(*type.encoding)) {
    x = emit("Sub", {x, constant(zero_point_column(*type.encoding, type.shape))});
  }
  return emit("DequantizeLinear", {x, parameters.operands[0], parameters.operands[1]}, parameters.attributes);
}

std::string GraphWriter::requantize(const std::string& real, const TensorType& type) {
  if (!type.encoding) return real;
  const Parameters shared = parameters(real, type, 0);
  return dequantize(quantize(real, type, shared), type, shared);
}

}  // namespace npuc::frontend
