#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/ir/graph.h"
#include "frontend/file/model.h"

namespace npuc::frontend {

using Attributes = std::vector<OnnxAttribute>;

// Builds the ONNX graph, one IR node at a time. An op's exporter deals in names of real-valued ONNX tensors: the
// DequantizeLinear before it, and the QuantizeLinear after it, are added here.
class GraphWriter {
 public:
  // The graph must have been through name_values().
  explicit GraphWriter(const Graph& graph);

  void begin(const Node& node);
  void end(const Names& results);  // One for each output: real values, or stored ones if the op is on those.
  OnnxGraph finish() &&;

  // The current node

  const Graph& graph() const { return graph_; }
  const Node& node() const { return *node_; }
  size_t input_count() const { return node_->inputs.size(); }
  const TensorType& input_type(size_t index = 0) const { return graph_.type(node_->input(index)); }
  const TensorType& output_type(size_t index = 0) const { return graph_.type(node_->output(index)); }
  const Tensor* constant_input(size_t index) const { return graph_.constant(node_->input(index)); }
  std::string input(size_t index = 0);
  Names inputs();
  std::string stored_input() { return stored(node_->input()); }

  // New nodes and initializers. Each gives the name of its result.

  std::string emit(const std::string& op_type, Names inputs, Attributes attributes = {}) {
    return emit_all(op_type, std::move(inputs), 1, std::move(attributes))[0];
  }
  Names emit_all(const std::string& op_type, Names inputs, size_t outputs, Attributes attributes = {});

  std::string constant(const Tensor& tensor);  // Dequantized if it is encoded.
  std::string ints(const Ints& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  std::string floats(const std::vector<float>& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  std::string scalar(float value, DataType dtype = DataType::kFloat32);
  std::string cast(const std::string& x, DataType to);
  std::string copy(const std::string& x, const TensorType& type);

  // Q then DQ, if the type has an encoding. It closes one quantized op and opens the next.
  std::string requantize(const std::string& real, const TensorType& type);

 private:
  // What Q and DQ take besides the data.
  struct Parameters {
    Names operands;
    Attributes attributes;
  };

  std::string initializer(const std::string& name, const Tensor& tensor, int bits = 0);
  Parameters parameters(const std::string& name, const TensorType& type, int bits);
  const Parameters& parameters(ValueId value);
  std::string quantize(const std::string& real, const TensorType& type, const Parameters& parameters);
  std::string dequantize(const std::string& integers, const TensorType& type, const Parameters& parameters);
  std::string stored(ValueId value);
  int packed_bits(ValueId value) const;
  bool rename(const std::string& from, const std::string& to);
  void declare_uninferred_shape();
  void name_nodes_after_sources();

  const Graph& graph_;
  OnnxGraph result_;
  UniqueNames tensor_names_;
  UniqueNames node_names_;
  std::unordered_map<std::string, int> best_claims_;  // By source name.
  std::unordered_map<ValueId, std::string> stored_;
  std::unordered_map<ValueId, std::string> port_names_;  // For values that leave the graph through a Reinterpret.
  std::unordered_map<ValueId, Parameters> parameters_;
  const Node* node_ = nullptr;
  size_t first_of_node_ = 0;  // Where the current node's ONNX nodes start.
};

}  // namespace npuc::frontend
