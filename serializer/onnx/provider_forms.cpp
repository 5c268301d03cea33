#include "serializer/onnx/provider_forms.h"

#include <algorithm>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::frontend {
namespace {

// Qualcomm's compiler narrows the second of two uint16 activations to 8 bits, and keeps all 16 only of an int16. The
// same real values are one Convert away, or none if a Convert is there already.
void make_second_operands_signed(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    if (graph.is_removed(id) || !graph.node(id).op.is<ops::MatMul>()) continue;
    const Node& node = graph.node(id);
    const ValueId operand = node.input(1);
    const std::optional<Encoding>& encoding = graph.encoding(operand);
    if (!encoding || encoding->dtype != DataType::kUInt16 || !encoding->is_per_tensor() || !encoding->is_symmetric() ||
        graph.constant(operand) != nullptr)
      continue;
    const Node* convert = graph.producer_if<ops::Convert>(operand);
    ValueId source = convert != nullptr && graph.encoding(convert->input()) ? convert->input() : operand;
    const Encoding signed_encoding = Encoding::per_tensor(DataType::kInt16, encoding->scale[0], 0);
    ops::MatMul product = node.op.get<ops::MatMul>();
    if (std::exchange(product.transpose_b, false)) {
      const int64_t rank = graph.type(source).rank();
      source = graph.add(ops::Transpose{moving_axis(rank, rank - 1, rank - 2)}, {source}, node.sources,
                         graph.encoding(source));
    }
    const ValueId second = graph.add(ops::Convert{}, {source}, node.sources, signed_encoding);
    rewrite_as(graph, node, product, {node.input(0), second});
  }
}

// ONNX Runtime would move a quantized Transpose past the Slices that split it, as in a fused query, key and value
// projection, and leave one on bare integers, which HTP refuses. With the Slices first there is nothing to move.
void slice_before_transposing(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    if (graph.is_removed(id) || !graph.node(id).op.is<ops::Transpose>()) continue;
    const Node transpose = graph.node(id);
    const std::optional<Encoding> encoding = graph.encoding(transpose.input());
    const std::vector<Use> uses(graph.uses(transpose.output()).begin(), graph.uses(transpose.output()).end());
    const auto is_plain_slice = [&](Use use) {
      return graph.node(use.node).op.is<ops::Slice>() && graph.encoding(graph.node(use.node).output()) == encoding;
    };
    if (!encoding || !encoding->is_per_tensor() || graph.encoding(transpose.output()) != encoding || uses.size() < 2 ||
        !std::all_of(uses.begin(), uses.end(), is_plain_slice))
      continue;
    const Ints back = inverse(transpose.op.get<ops::Transpose>().permutation);
    for (const Use use : uses) {
      const Node& node = graph.node(use.node);
      const auto& slice = node.op.get<ops::Slice>();
      const ops::Slice before{permuted(slice.starts, back), permuted(slice.steps, back), permuted(slice.sizes, back)};
      rewrite_as(graph, node, transpose.op, {graph.add(before, {transpose.input()}, node.sources, encoding)});
    }
  }
}

}  // namespace

bool moves_exactly(const TensorType& type) {
  return !type.encoding || (type.encoding->is_per_tensor() && type.encoding->round_trips());
}

ValueId add_helper(Graph& graph, const Node& served, const Op& op, std::vector<ValueId> inputs,
                   const std::optional<Encoding>& encoding) {
  const std::string name = fmt::format("{}/{}", served.sources.empty() ? "" : served.sources[0], op.label());
  return graph.add(op, std::move(inputs), {name}, encoding);
}

void rewrite_as(Graph& graph, const Node& node, const Op& op, std::vector<ValueId> inputs) {
  const ValueId old_result = node.output();
  const ValueId result = graph.add(op, std::move(inputs), node.sources, graph.encoding(old_result));
  for (const Origin& origin : graph.origins(old_result)) graph.add_origin(result, origin);
  graph.set_value_name(result, graph.value_name(old_result));
  graph.replace_uses(old_result, result);
  graph.remove_if_dead(old_result);
}

void put_in_provider_forms(Graph& graph) {
  make_second_operands_signed(graph);
  slice_before_transposing(graph);
}

}  // namespace npuc::frontend
