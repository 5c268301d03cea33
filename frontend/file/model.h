#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/file/stored_tensor.h"

// An ONNX file as plain structs, so that only the reader and the writer need Protobuf.
namespace npuc::frontend {

using Names = std::vector<std::string>;
using Opsets = std::map<std::string, int64_t>;  // By domain. ONNX's own is "".

struct OnnxGraph;

struct OnnxAttribute {
  // A serialized AttributeProto of a kind that no importer reads.
  struct Verbatim {
    std::string message;
  };
  using Value = std::variant<int64_t, float, std::string, Ints, std::vector<float>, Names,
                             std::shared_ptr<const StoredTensor>, std::shared_ptr<const OnnxGraph>, Verbatim>;

  std::string name;
  Value value;
  std::string reference;  // In a function: the caller's attribute that gives the value.
};

struct OnnxNode {
  std::string name;  // Unique in its graph.
  std::string op_type;
  Names inputs;  // An empty name is an operand left out.
  Names outputs;
  std::vector<OnnxAttribute> attributes;
  std::string domain;
  std::string overload;
  Names captured;  // What its subgraphs read from outside.
};

struct Dimension {
  int64_t size = -1;  // Negative if the file leaves it open.
  std::string symbol;
};

struct ValueInfo {
  std::string name;
  ElementType type = ElementType::kUndefined;
  std::optional<std::vector<Dimension>> shape;
  std::string other_type;  // The serialized TypeProto, if it is no tensor.

  static ValueInfo of(std::string name, ElementType type, const Shape& shape);
};

struct OnnxGraph {
  std::string name;
  std::vector<OnnxNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;  // May list initializers too.
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_infos;
};

struct OnnxFunction {
  std::string domain;
  std::string overload;
  OnnxGraph body;  // Has the function's name.
  Opsets opsets;
  std::vector<OnnxAttribute> defaults;
  std::string verbatim;  // The serialized FunctionProto.
};

struct Model {
  int64_t ir_version = 0;
  Opsets opsets;
  OnnxGraph graph;
  std::vector<OnnxFunction> functions;
  Names files;  // Those that it was read from.
  std::map<std::string, std::string> metadata;
};

// Calls visit(name) for each tensor that the node reads, in its subgraphs too.
template <class Visit>
void for_each_read(const OnnxNode& node, Visit&& visit) {
  for (const Names* names : {&node.inputs, &node.captured}) {
    for (const std::string& name : *names) {
      if (!name.empty()) visit(name);
    }
  }
}

// "Conv 'stem/conv1'", for messages.
std::string describe(const OnnxNode& node);

// Gives unnamed nodes, and all but the first of a name, a name that depends only on the graph.
void name_nodes(std::vector<OnnxNode>& nodes);

// The tensors that a subgraph reads and does not define.
Names free_names(const OnnxGraph& graph);

// The first of `wanted`, `wanted_1`, `wanted_2`... that has not been handed out or reserved.
class UniqueNames {
 public:
  bool reserve(const std::string& name) { return next_suffix_.emplace(name, 1).second; }
  std::string make(const std::string& wanted);

 private:
  std::map<std::string, int> next_suffix_;
};

}  // namespace npuc::frontend
