#include "validate/device/mends.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "delegate/workarounds/fence.h"
#include "quant/encodings.h"

namespace npuc::device {
namespace {

// Qualcomm's compiler finds the patterns that it fuses by the order of operands.
RewriteResult swap_operands(const Graph& graph, const Node& node) {
  using enum ops::Binary::Kind;
  const auto* binary = node.op.get_if<ops::Binary>();
  constexpr std::array kCommutative = {kAdd, kMul, kMax, kMin, kEqual, kNotEqual, kAnd, kOr, kXor};
  if (binary == nullptr || std::ranges::count(kCommutative, binary->kind) == 0) return kNoMatch;
  return Patch(graph, node).rebuild(node, node.op, {node.input(1), node.input(0)});
}

RewriteResult fence_input(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.op.is<ops::Convert>() || graph.producer(node.input()) == nullptr) return kNoMatch;
  const TensorType& type = graph.type(node.input());
  if (type.encoding ? !type.encoding->is_movable() : type.dtype != DataType::kFloat32) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = workarounds::add_fence(patch, inputs[0]);
  return patch.rebuild(node, node.op, inputs);
}

// As a matrix between Reshapes, an elementwise op has another kernel, and no neighbour to be fused with.
RewriteResult compute_as_matrix(const Graph& graph, const Node& node) {
  const TensorType& output = graph.type(node.output());
  if (!node.op.is_elementwise() || node.op.is<ops::Convert>() || output.elements() < 2) return kNoMatch;
  if (output.encoding && !output.encoding->is_movable()) return kNoMatch;
  const int64_t rows = output.rank() == 2 ? 1 : output.elements() / output.shape.back();
  const Shape matrix = {rows, output.elements() / rows};
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    const TensorType& type = graph.type(input);
    if (type.encoding && !type.encoding->is_movable()) return kNoMatch;
    if (type.elements() != 1 && type.elements() != output.elements()) return kNoMatch;
    const Shape shape = type.elements() == 1 ? Shape{1} : matrix;
    const Tensor* constant = graph.constant(input);
    input = constant != nullptr ? patch.constant({{type.dtype, shape, type.encoding}, constant->data})
                                : patch.reshape(input, shape);
  }
  return patch.replace(node.output(), patch.reshape(patch.add(node.op, inputs, output.encoding), output.shape));
}

// The narrowest encoding of `otherwise`'s type that holds the values. If all are zero, it is `otherwise` itself.
Encoding tight_encoding(const std::vector<float>& values, const Encoding& otherwise) {
  const float least = std::min(0.0F, std::ranges::min(values));
  const float most = std::max(0.0F, std::ranges::max(values));
  const float scale = (most - least) / static_cast<float>(otherwise.max() - otherwise.min());
  if (!std::isnormal(scale)) return otherwise;
  return Encoding::per_tensor(otherwise.dtype, scale,
                              static_cast<int32_t>(otherwise.min() + std::lround(-least / scale)));
}

// HTP rescales operands to the output's encoding with few bits. So a constant is spread over its whole integer range,
// and an operand whose values the op only selects gets the output's encoding beforehand.
RewriteResult align_encodings(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& result = graph.encoding(node.output());
  if (!quant::is_movable(result) || node.op.is<ops::Convert>()) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const TensorType& type = graph.type(inputs[slot]);
    if (!quant::is_movable(type.encoding) || type.dtype != result->dtype || type.elements() == 0) continue;
    const Tensor* constant = graph.constant(inputs[slot]);
    if (node.op.is<ops::Select>() || (node.op.selects_values() && slot < quant::selected_inputs(node))) {
      inputs[slot] = patch.convert(inputs[slot], result);
    } else if (constant != nullptr && node.op.is_elementwise()) {
      inputs[slot] = patch.convert(inputs[slot], tight_encoding(constant->to_floats(), *result));
    }
  }
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, inputs);
}

// The same range in 16 bits, which holds every 8-bit value exactly.
std::optional<Encoding> widened(const std::optional<Encoding>& encoding) {
  if (!quant::is_movable(encoding) || encoding->dtype != DataType::kUInt8) return encoding;
  return Encoding::per_tensor(DataType::kUInt16, encoding->scale[0] / 256, encoding->zero_point[0] * 256);
}

RewriteResult compute_in_16_bits(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>() || node.op.is_on_stored_values()) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!quant::is_parameter(node, slot))
      inputs[slot] = patch.convert(inputs[slot], widened(graph.encoding(inputs[slot])));
  }
  if (inputs == node.inputs) return kNoMatch;
  std::vector<std::optional<Encoding>> encodings = output_encodings(graph, node);
  for (std::optional<Encoding>& encoding : encodings) encoding = widened(encoding);
  const std::vector<ValueId> outputs = patch.add_node(node.op, inputs, encodings);
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.convert(outputs[i], graph.encoding(node.output(i))));
  return patch;
}

RewriteResult compute_in_fp16(const Graph& graph, const Node& node) {
  const auto is_encoded = [&](ValueId value) { return graph.encoding(value).has_value(); };
  if (node.op.is<ops::Convert>() || node.op.is_on_stored_values() || std::ranges::none_of(node.inputs, is_encoded))
    return kNoMatch;
  return quant::as_float_island(graph, node);
}

// Keeps a CPU op in float with a fence. Otherwise ONNX Runtime fuses DQ, op, Q into a quantized op of its own, which
// may refuse the attributes or round differently.
RewriteResult keep_float_on_cpu(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>() || node.op.is_on_stored_values() || node.outputs.size() != 1) return kNoMatch;
  if (node.inputs.empty() || !graph.encoding(node.input())) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) input = graph.encoding(input) ? patch.convert(input, std::nullopt) : input;
  inputs[0] = workarounds::add_fence(patch, inputs[0]);
  return patch.replace(node.output(), patch.convert(patch.add(node.op, inputs), graph.encoding(node.output())));
}

constexpr Mend kFence = {"fence", "it is not fused with the op before it", fence_input};

constexpr auto kMends = std::to_array<Mend>({
    {"swap-operands", "its operands are swapped", swap_operands},
    kFence,
    {"as-matrix", "it is computed on a matrix", compute_as_matrix},
    {"align-encodings", "its operands have other encodings", align_encodings},
    {"16-bits", "it runs in 16 bits", compute_in_16_bits},
    {"fp16", "it runs in fp16", compute_in_fp16},
    {"float-on-cpu", "it runs in float on the CPU", keep_float_on_cpu, true},
    {"cpu", "it runs on the CPU", nullptr},
});

}  // namespace

bool Mend::apply(Graph& graph, std::span<const NodeId> nodes, const std::string& symptom) const {
  bool changed = false;
  for (const NodeId id : nodes) {
    if (graph.is_removed(id) || graph.node(id).cpu_reason.empty() == is_for_cpu_nodes) continue;
    if (is_cpu()) {
      graph.pin_to_cpu(id, fmt::format("[device-check] On the NPU, {}.", symptom));
      changed = true;
    } else if (RewriteResult result = rewrite(graph, graph.node(id)); std::holds_alternative<Patch>(result)) {
      std::get<Patch>(std::move(result)).apply(graph);
      changed = true;
    }
  }
  return changed;
}

std::span<const Mend> all_mends() { return kMends; }

const Mend& fence_mend() { return kFence; }

}  // namespace npuc::device
