// In ONNX, DQ, op, Q is the quantized op: Qualcomm's provider fuses the three, and ONNX Runtime even quantizes a float
// weight for it. So a float op that stands alone between a DQ and a Q gets a Clip to fp16's range before it, which also
// keeps it float when npuc reads the file again. Exact: the bounds lie outside the input's encoding.
#include <algorithm>
#include <optional>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/support/half.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"
#include "quant/encodings.h"

namespace npuc::workarounds {
namespace {

// The encoding that the value was dequantized from. ONNX Runtime carries a DQ or a Q through views.
std::optional<Encoding> dequantized_from(const Graph& graph, ValueId value) {
  const Node* convert = graph.producer_if<ops::Convert>(behind_views(graph, value));
  return convert != nullptr && !graph.encoding(value) ? graph.encoding(convert->input()) : std::nullopt;
}

// The first float input that is not a constant, provided that every such input comes from a Dequantize.
std::optional<size_t> slot_to_clip(const Graph& graph, const Node& node) {
  std::optional<size_t> first;
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const ValueId input = node.input(slot);
    if (graph.type(input).dtype != DataType::kFloat32 || graph.constant(input) != nullptr) continue;
    if (!dequantized_from(graph, input)) return std::nullopt;
    first = first.value_or(slot);
  }
  return first;
}

RewriteResult rewrite_keep_lone_op_in_float(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (node.op.is<ops::Convert>() || graph.type(node.output()).dtype != DataType::kFloat32) return kNoMatch;
  const std::optional<size_t> slot = slot_to_clip(graph, node);
  if (!slot) return kNoMatch;
  const auto is_quantize = [&](const Node* reader) { return quant::is_quantize(graph, *reader); };
  if (std::ranges::none_of(readers_past_views(graph, node.output()), is_quantize)) return kNoMatch;
  const std::optional<Encoding> encoding = dequantized_from(graph, node.input(*slot));
  if (!encoding || !encoding->is_movable()) return kNoMatch;

  const float bound = std::max(kLargestHalf, real_peak(*encoding));
  Patch patch(graph, node);
  return with_input(patch, node, *slot, patch.add(ops::Clamp{{-bound, bound}}, {node.input(*slot)}))
      .say("a Clip to fp16's range keeps {} in float between a Dequantize and a Quantize", node.op.label());
}

RewriteResult undo_keep_lone_op_in_float(const Graph& graph, const Node& node) {
  const auto* clamp = node.op.get_if<ops::Clamp>();
  const std::optional<Encoding> encoding = clamp != nullptr ? dequantized_from(graph, node.input()) : std::nullopt;
  if (!encoding || !encoding->is_movable() || graph.encoding(node.output())) return kNoMatch;
  if (std::min(-clamp->bounds.min, clamp->bounds.max) < std::max(kLargestHalf, real_peak(*encoding))) return kNoMatch;
  return Patch(graph, node).replace(node.output(), node.input());
}

}  // namespace

const Workaround& keep_lone_op_in_float() {
  static constexpr Workaround kWorkaround{.name = "keep-lone-op-in-float",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_keep_lone_op_in_float,
                                          .undo = undo_keep_lone_op_in_float};
  return kWorkaround;
}

}  // namespace npuc::workarounds
