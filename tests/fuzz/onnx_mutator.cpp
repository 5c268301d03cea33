#include <cstring>

#include <onnx/onnx_pb.h>

#include "tests/fuzz/mutators.h"

namespace npuc::fuzz {
namespace {

constexpr int kElementTypes = 27;

template <class List>
auto& any_of(List& list, Dice& dice) {
  if (list.empty() || dice.below(12) == 0) list.Add();
  return *list.Mutable(dice.below(list.size()));
}

template <class List>
void maybe_shorten(List& list, Dice& dice) {
  if (!list.empty() && dice.below(8) == 0) list.RemoveLast();
}

template <class T>
void overwrite_element(std::string& bytes, T value, Dice& dice) {
  if (bytes.size() >= sizeof(T))
    std::memcpy(&bytes[dice.below(bytes.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
}

// The data is kept as long as the shape says.
void change_shape(onnx::TensorProto& tensor, Dice& dice) {
  const auto count = [&] {
    double product = 1;
    for (const int64_t size : tensor.dims()) product *= static_cast<double>(size);
    return product;
  };
  const double each = count() > 0 ? static_cast<double>(tensor.raw_data().size()) / count() : 4;
  int64_t& size = any_of(*tensor.mutable_dims(), dice);
  size = dice.near(size);
  maybe_shorten(*tensor.mutable_dims(), dice);
  if (const double bytes = each * count(); bytes >= 0 && bytes < 4000)
    tensor.mutable_raw_data()->resize(static_cast<size_t>(bytes), 0);
}

void change(onnx::TensorProto& tensor, Dice& dice) {
  const int what = dice.below(8);
  if (what == 0) return tensor.set_data_type(dice.below(kElementTypes));
  if (what < 3) return change_shape(tensor, dice);
  std::string& bytes = *tensor.mutable_raw_data();
  if (tensor.data_type() == onnx::TensorProto::FLOAT) return overwrite_element(bytes, dice.real(), dice);
  if (tensor.data_type() == onnx::TensorProto::INT64) return overwrite_element(bytes, dice.near(1), dice);
  overwrite_element(bytes, static_cast<int16_t>(dice.near(0)), dice);
}

void change(onnx::AttributeProto& attribute, Dice& dice) {
  if (attribute.has_t()) return change(*attribute.mutable_t(), dice);
  if (attribute.has_f()) return attribute.set_f(dice.real());
  if (attribute.has_i()) return attribute.set_i(dice.near(attribute.i()));
  if (attribute.floats_size() > 0) any_of(*attribute.mutable_floats(), dice) = dice.real();
  if (attribute.ints_size() > 0) any_of(*attribute.mutable_ints(), dice) = dice.near(attribute.ints(0));
  maybe_shorten(*attribute.mutable_ints(), dice);
}

void change(onnx::ValueInfoProto& input, Dice& dice) {
  onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
  if (dice.below(4) == 0) return type.set_elem_type(dice.below(kElementTypes));
  auto& dimension = any_of(*type.mutable_shape()->mutable_dim(), dice);
  dimension.set_dim_value(dice.near(dimension.dim_value()));
  maybe_shorten(*type.mutable_shape()->mutable_dim(), dice);
}

std::string any_name(const onnx::GraphProto& graph, Dice& dice) {
  std::vector<std::string> names = {""};
  for (const auto& input : graph.input()) names.push_back(input.name());
  for (const auto& tensor : graph.initializer()) names.push_back(tensor.name());
  for (const auto& node : graph.node()) names.insert(names.end(), node.output().begin(), node.output().end());
  return dice.pick(names);
}

// The other graph reads this one's first output in place of its first input, and gives the outputs.
void append(onnx::GraphProto& graph, onnx::GraphProto other) {
  if (graph.output().empty() || other.input().empty() || graph.node_size() + other.node_size() > 40) return;
  const std::string first = other.input(0).name();
  const std::string suffix = "'" + std::to_string(graph.node_size());
  const auto rename = [&](std::string& name) {
    name = name == first ? graph.output(0).name() : name + (name.empty() ? "" : suffix);
  };
  other.mutable_input()->DeleteSubrange(0, 1);
  for (auto& input : *other.mutable_input()) rename(*input.mutable_name());
  for (auto& output : *other.mutable_output()) rename(*output.mutable_name());
  for (auto& tensor : *other.mutable_initializer()) rename(*tensor.mutable_name());
  for (auto& node : *other.mutable_node()) {
    for (std::string& name : *node.mutable_input()) rename(name);
    for (std::string& name : *node.mutable_output()) rename(name);
  }
  graph.clear_output();
  graph.MergeFrom(other);
}

// Attributes and op types that the node lacks come from graphs that were seen before.
void change(onnx::NodeProto& node, const onnx::GraphProto& graph, const std::vector<onnx::GraphProto>& seen,
            Dice& dice) {
  const int what = dice.below(8);
  if (what == 0) {
    any_of(*node.mutable_input(), dice) = any_name(graph, dice);
    return maybe_shorten(*node.mutable_input(), dice);
  }
  if (what > 3 && node.attribute_size() > 0)
    return change(*node.mutable_attribute(dice.below(node.attribute_size())), dice);
  for (int attempt = 0; attempt < 200; ++attempt) {
    const onnx::GraphProto& source = seen[dice.below(seen.size())];
    const onnx::NodeProto& other = source.node(dice.below(source.node_size()));
    if (what != 1 && (other.op_type() != node.op_type() || other.attribute().empty())) continue;
    node.set_op_type(other.op_type());
    node.set_domain(other.domain());
    if (what < 3) node.clear_attribute();
    node.mutable_attribute()->MergeFrom(other.attribute());
    return;
  }
}

}  // namespace

std::string mutated_model(Bytes input, Dice& dice) {
  constexpr size_t kMostSeen = 3000;
  static std::vector<onnx::GraphProto> seen;
  onnx::ModelProto model;
  if (!model.ParseFromArray(input.data(), static_cast<int>(input.size())) || model.graph().node().empty()) return {};
  onnx::GraphProto& graph = *model.mutable_graph();
  (seen.size() < kMostSeen ? seen.emplace_back() : seen[dice.below(kMostSeen)]) = graph;

  const int what = dice.below(16);
  if (what == 0) {
    any_of(*model.mutable_opset_import(), dice).set_version(dice.below(28));
  } else if (what == 1) {
    any_of(*graph.mutable_output(), dice).set_name(any_name(graph, dice));
  } else if (what == 2) {
    append(graph, seen[dice.below(seen.size())]);
  } else if (what < 7 && graph.initializer_size() > 0) {
    change(*graph.mutable_initializer(dice.below(graph.initializer_size())), dice);
  } else if (what < 11 && graph.input_size() > 0) {
    change(*graph.mutable_input(dice.below(graph.input_size())), dice);
  } else {
    change(*graph.mutable_node(dice.below(graph.node_size())), graph, seen, dice);
  }
  return model.SerializeAsString();
}

}  // namespace npuc::fuzz
