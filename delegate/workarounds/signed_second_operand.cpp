// Qualcomm's compiler narrows the second of two uint16 activations in a MatMul to 8 bits, and keeps all 16 only of an
// int16. So a Convert stores the same real values as int16, and replaces any Convert that is there already. Exact.
#include <optional>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_signed_second_operand(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::MatMul>()) return kNoMatch;
  const ValueId operand = node.input(1);
  const std::optional<Encoding>& encoding = graph.encoding(operand);
  if (!encoding || encoding->dtype != DataType::kUInt16 || !encoding->is_per_tensor() || !encoding->is_symmetric() ||
      graph.constant(operand) != nullptr)
    return kNoMatch;

  const Node* convert = graph.producer_if<ops::Convert>(operand);
  ValueId source = convert != nullptr && graph.encoding(convert->input()) ? convert->input() : operand;
  Patch patch(graph, node);
  ops::MatMul product = node.op.get<ops::MatMul>();
  if (std::exchange(product.transpose_b, false)) {  // HTP transposes no int16.
    const int64_t rank = graph.type(source).rank();
    source = patch.transpose(source, moving_axis(rank, rank - 1, rank - 2));
  }
  const ValueId second = patch.convert(source, Encoding::per_tensor(DataType::kInt16, encoding->scale[0], 0));
  return patch.rebuild(node, product, {node.input(0), second}).say("the second operand of a 16-bit MatMul is int16");
}

RewriteResult undo_signed_second_operand(const Graph& graph, const Node& node) {
  const Node* convert = node.op.is<ops::MatMul>() ? graph.producer_if<ops::Convert>(node.input(1)) : nullptr;
  if (convert == nullptr) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(convert->output());
  if (!encoding || encoding != Encoding::per_tensor(DataType::kInt16, encoding->scale[0], 0)) return kNoMatch;
  Patch patch(graph, node);
  const Encoding centred = Encoding::per_tensor(DataType::kUInt16, encoding->scale[0], 32768);
  return with_input(patch, node, 1, patch.convert(convert->input(), centred));
}

}  // namespace

const Workaround& signed_second_operand() {
  static constexpr Workaround kWorkaround{.name = "signed-second-operand",
                                          .wheel = "2.4.0",
                                          .rewrite = rewrite_signed_second_operand,
                                          .undo = undo_signed_second_operand};
  return kWorkaround;
}

}  // namespace npuc::workarounds
