#include "canonicalize/affine.h"

#include <algorithm>
#include <cmath>

#include "canonicalize/matching.h"
#include "core/ir/ops/normalization.h"

namespace npuc::canonical {
namespace {

using Kind = ops::Binary::Kind;

std::variant<Declined, Affine> of_batch_norm(const Graph& graph, const Node& node, int64_t channel_axis) {
  if (channel_axis != 1) return decline("it normalizes another axis than the channels");
  std::vector<std::vector<float>> parameters;  // Scale, bias, mean, variance.
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    const Tensor* constant = graph.constant(node.input(slot));
    if (constant == nullptr) return decline("its parameters are not constants");
    parameters.push_back(constant->to_floats());
  }
  Affine affine;
  const double epsilon = node.op.get<ops::BatchNorm>().epsilon;
  for (size_t channel = 0; channel < parameters[0].size(); ++channel) {
    affine.scale.push_back(parameters[0][channel] / std::sqrt(parameters[3][channel] + epsilon));
    affine.shift.push_back(parameters[1][channel] - parameters[2][channel] * affine.scale.back());
  }
  return affine;
}

std::variant<Declined, Affine> of_binary(const Graph& graph, const Node& node, const WithConstant& operands,
                                         int64_t channel_axis) {
  const Shape& shape = graph.shape(operands.variable);
  if (graph.shape(node.output()) != shape) return decline("the constant makes the tensor larger");
  const Tensor& constant = *graph.constant(operands.constant);
  if (constant.type.elements() != padded_to_rank(constant.type.shape, std::ssize(shape))[channel_axis]) {
    return decline("the constant of shape {} varies along more than the channels", to_string(constant.type.shape));
  }
  const Kind kind = node.op.get<ops::Binary>().kind;
  if (kind == Kind::kDiv && operands.constant_first) return decline("the constant is the dividend");

  const std::vector<float> values = constant.to_floats();
  Affine affine{std::vector<double>(shape[channel_axis], 1), std::vector<double>(shape[channel_axis], 0)};
  for (size_t channel = 0; channel < affine.scale.size(); ++channel) {
    const double value = values[channel % values.size()];
    if (kind == Kind::kMul) affine.scale[channel] = value;
    if (kind == Kind::kDiv) affine.scale[channel] = 1 / value;
    if (kind == Kind::kAdd) affine.shift[channel] = value;
    if (kind == Kind::kSub) {
      affine.scale[channel] = operands.constant_first ? -1 : 1;
      affine.shift[channel] = operands.constant_first ? value : -value;
    }
  }
  return affine;
}

}  // namespace

bool Affine::scales() const {
  return std::any_of(scale.begin(), scale.end(), [](double value) { return value != 1; });
}

bool Affine::shifts() const {
  return std::any_of(shift.begin(), shift.end(), [](double value) { return value != 0; });
}

std::optional<ValueId> affine_input(const Graph& graph, const Node& node) {
  if (node.op.is<ops::BatchNorm>()) return node.input();
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || binary->kind > Kind::kDiv || graph.type(node.output()).real().dtype != DataType::kFloat32)
    return std::nullopt;
  const std::optional<WithConstant> operands = split_constant(graph, node);
  return operands ? std::optional(operands->variable) : std::nullopt;
}

std::variant<Declined, Affine> as_affine(const Graph& graph, const Node& node, int64_t channel_axis) {
  if (node.op.is<ops::BatchNorm>()) return of_batch_norm(graph, node, channel_axis);
  const std::optional<WithConstant> operands = split_constant(graph, node);
  if (!operands) return decline("neither operand is a constant");
  return of_binary(graph, node, *operands, channel_axis);
}

std::vector<double> bias_values(const Graph& graph, const Node& node, int64_t channels) {
  const std::vector<float> values =
      node.inputs.size() > 2 ? graph.constant(node.input(2))->to_floats() : std::vector<float>(channels);
  return {values.begin(), values.end()};
}

std::optional<Tensor> finite_tensor(const Shape& shape, std::span<const double> values) {
  const std::vector<float> floats(values.begin(), values.end());
  if (!std::all_of(floats.begin(), floats.end(), [](float value) { return std::isfinite(value); })) return std::nullopt;
  return Tensor::of(shape, floats);
}

}  // namespace npuc::canonical
