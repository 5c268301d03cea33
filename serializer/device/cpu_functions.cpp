#include "serializer/device/cpu_functions.h"

#include <algorithm>
#include <utility>

namespace npuc {
namespace {

using frontend::OnnxAttribute;
using frontend::OnnxNode;
using Names = std::vector<std::string>;
using Integers = std::vector<int64_t>;

class Speller {
 public:
  explicit Speller(const frontend::OnnxGraph& graph) {
    for (const OnnxNode& node : graph.nodes) {
      for (const Names* names : {&node.inputs, &node.outputs}) {
        for (const std::string& name : *names) names_.reserve(name);
      }
    }
  }

  void add(const OnnxNode& node) {
    stem_ = node.name;
    if (node.op_type == "HardSwish") {
      emit("Mul", {node.inputs[0], emit("HardSigmoid", node.inputs, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})});
    } else if (node.op_type == "Mish") {
      emit("Mul", {node.inputs[0], emit("Tanh", {emit("Softplus", node.inputs)})});
    } else if (node.op_type == "GroupNormalization") {
      add_group_norm(node);
    } else {
      nodes_.push_back(node);
    }
    nodes_.back().name = node.name;
    nodes_.back().outputs = node.outputs;
  }

  std::vector<OnnxNode> finish() && { return std::move(nodes_); }

 private:
  std::string emit(const std::string& op, Names inputs, std::vector<OnnxAttribute> attributes = {}) {
    const std::string name = names_.make(stem_ + "/" + op);
    nodes_.push_back({name, op, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  std::string integers(Integers values) { return emit("Constant", {}, {{"value_ints", std::move(values)}}); }

  // Each group is one channel of an InstanceNormalization. The scale and the bias are for the true channels.
  void add_group_norm(const OnnxNode& node) {
    const auto attribute = [&](const char* name) {
      return *std::ranges::find(node.attributes, name, &OnnxAttribute::name);
    };
    const int64_t groups = std::get<int64_t>(attribute("num_groups").value);
    const auto filled = [&](float value) {
      return emit("Constant", {}, {{"value_floats", std::vector<float>(static_cast<size_t>(groups), value)}});
    };
    const std::string grouped = emit("Reshape", {node.inputs[0], integers({0, groups, -1})});
    const std::string normal = emit("InstanceNormalization", {grouped, filled(1), filled(0)}, {attribute("epsilon")});
    const std::string channels = emit("Shape", {node.inputs[1]});
    const std::string shape = emit("Concat", {integers({0}), channels, integers({-1})}, {{"axis", int64_t{0}}});
    const std::string column = integers({-1, 1});
    const std::string scaled =
        emit("Mul", {emit("Reshape", {normal, shape}), emit("Reshape", {node.inputs[1], column})});
    const std::string shifted = emit("Add", {scaled, emit("Reshape", {node.inputs[2], column})});
    emit("Reshape", {shifted, emit("Shape", {node.inputs[0]})});
  }

  frontend::UniqueNames names_;
  std::string stem_;
  std::vector<OnnxNode> nodes_;
};

}  // namespace

void spell_out_functions(frontend::OnnxGraph& graph) {
  Speller speller(graph);
  for (const OnnxNode& node : graph.nodes) speller.add(node);
  graph.nodes = std::move(speller).finish();
}

}  // namespace npuc
