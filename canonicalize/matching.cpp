#include "canonicalize/matching.h"

#include <cmath>

#include "core/support/half.h"

namespace npuc::canonical {

bool is_binary(const Node& node, ops::Binary::Kind kind) {
  const auto* binary = node.op.get_if<ops::Binary>();
  return binary != nullptr && binary->kind == kind;
}

bool is_unary(const Node& node, ops::Unary::Kind kind) {
  const auto* unary = node.op.get_if<ops::Unary>();
  return unary != nullptr && unary->kind == kind;
}

const Node* float_producer(const Graph& graph, ValueId value) {
  return graph.type(value).dtype == DataType::kFloat32 && !graph.is_output(value) ? graph.producer(value) : nullptr;
}

const Node* float_producer(const Graph& graph, ValueId value, ops::Binary::Kind kind) {
  const Node* producer = float_producer(graph, value);
  return producer != nullptr && is_binary(*producer, kind) ? producer : nullptr;
}

const Node* float_producer(const Graph& graph, ValueId value, ops::Unary::Kind kind) {
  const Node* producer = float_producer(graph, value);
  return producer != nullptr && is_unary(*producer, kind) ? producer : nullptr;
}

std::optional<float> scalar(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || constant->type.elements() != 1) return std::nullopt;
  return constant->to_floats()[0];
}

bool is_about(std::optional<float> found, double wanted) {
  constexpr double kFewUlps = 1e-6;
  return found && (std::abs(*found - wanted) <= kFewUlps * std::abs(wanted) ||
                   *found == round_to_half(static_cast<float>(wanted)));
}

std::optional<WithConstant> split_constant(const Graph& graph, const Node& binary) {
  const bool first = graph.constant(binary.input(0)) != nullptr;
  if (first == (graph.constant(binary.input(1)) != nullptr)) return std::nullopt;
  return WithConstant{binary.input(first ? 1 : 0), binary.input(first ? 0 : 1), first};
}

std::optional<std::string> obstacle_between(const Graph& graph, ValueId value) {
  if (graph.is_output(value)) return "the tensor between them is an output";
  if (graph.sole_reader(value) == nullptr) return "the tensor between them has other readers";
  if (graph.encoding(value)) return "a Q/DQ pair lies between them";
  return std::nullopt;
}

ValueId add_binary(Patch& patch, ops::Binary::Kind kind, ValueId a, ValueId b) {
  return patch.add(ops::Binary{kind}, {a, b});
}

ValueId add_floats(Patch& patch, const Shape& shape, const std::vector<float>& values, std::string name) {
  return patch.constant(Tensor::of(shape, values), std::move(name));
}

}  // namespace npuc::canonical
