// A camera frame comes as uint8 and is Cast to float. That is a DQ of scale 1, so the input itself can be the quantized
// tensor. A division by 255 straight after goes into the scale, which is exact up to the rounding of 1/255.

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// Whether the value comes from a graph input, with no other reader on the way. Only then can the Reinterpret move up to
// that input and be removed.
bool is_all_that_reads_an_input(const Graph& graph, ValueId value) {
  while (graph.sole_reader(value) != nullptr) {
    const Node* producer = graph.producer(value);
    if (producer == nullptr) return graph.is_input(value);
    if (!only_moves_stored_values(producer->op) || selected_inputs(*producer) > 1) return false;
    value = producer->input();
  }
  return false;
}

// What the node multiplies the value by, if it does nothing else.
std::optional<float> scalar_factor(const Graph& graph, const Node& node, ValueId value) {
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || graph.shape(node.output()) != graph.shape(value)) return std::nullopt;
  const Tensor* other = graph.constant(node.input(node.input(0) == value ? 1 : 0));
  if (other == nullptr || other->type.elements() != 1) return std::nullopt;
  if (binary->kind == ops::Binary::Kind::kMul) return other->to_floats()[0];
  if (binary->kind == ops::Binary::Kind::kDiv && node.input(0) == value) return 1 / other->to_floats()[0];
  return std::nullopt;
}

}  // namespace

RewriteResult cast_as_encoding(const Graph& graph, const Node& node) {
  const auto* cast = node.op.get_if<ops::Cast>();
  if (cast == nullptr || cast->to != DataType::kFloat32) return kNoMatch;
  const TensorType& from = graph.type(node.input());
  if (from.encoding || from.dtype != DataType::kUInt8 || !is_all_that_reads_an_input(graph, node.input()))
    return kNoMatch;

  Patch patch(graph, node);
  Encoding encoding = Encoding::per_tensor(from.dtype, 1, 0);
  ValueId result = node.output();
  const Node* next = graph.encoding(result) ? nullptr : graph.sole_reader(result);
  if (const std::optional<float> factor = next != nullptr ? scalar_factor(graph, *next, result) : std::nullopt) {
    if (const Encoding scaled = Encoding::per_tensor(from.dtype, *factor, 0); scaled.round_trips()) {
      encoding = scaled;
      result = next->output();
      patch.credit(*next);
    }
  }
  const ValueId encoded = patch.add(ops::Reinterpret{}, {node.input()}, encoding);
  return patch.replace(result, patch.convert(encoded, graph.encoding(result)))
      .say("the Cast of an input is an encoding with {}", to_string(encoding));
}

}  // namespace npuc::quant
