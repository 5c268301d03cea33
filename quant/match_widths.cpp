// An HTP op has one activation width. Where a model mixes 8 and 16 bits on one op, the op runs in 16. Exact: a wider
// output keeps the scale and the zero point, so the Convert after it only saturates. A wider input moves to the high
// byte, since HTP's 16-bit kernels are coarse in the low one.

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

bool is_narrow(const std::optional<Encoding>& encoding) {
  return is_movable(encoding) && encoding->dtype == DataType::kUInt8 && encoding->bits == 8;
}

std::optional<Encoding> widened(const std::optional<Encoding>& encoding, int32_t factor = 1) {
  if (!encoding || !is_narrow(encoding)) return encoding;
  return Encoding::per_tensor(DataType::kUInt16, encoding->scale[0] / static_cast<float>(factor),
                              encoding->zero_point[0] * factor);
}

}  // namespace

RewriteResult match_widths(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>() || node.op.is_on_stored_values()) return kNoMatch;
  const bool is_product = node.op.is<ops::MatMul>();
  bool any_narrow = false;
  bool any_wide = false;
  const auto is_activation = [&](size_t slot) {
    return !is_parameter(node, slot) && !(is_product && (slot == 1 || graph.constant(node.input(slot)) != nullptr));
  };
  const auto note = [&](ValueId value, bool must_match) {
    const std::optional<Encoding>& encoding = graph.encoding(value);
    any_narrow = any_narrow || (must_match && is_narrow(encoding));
    any_wide = any_wide || (encoding && encoding->bits == 16);
  };
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    if (is_activation(slot) || (slot == 1 && ops::is_weighted(node.op))) note(node.input(slot), is_activation(slot));
  }
  for (const ValueId output : node.outputs) note(output, true);
  if (!any_narrow || !any_wide) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (is_activation(slot)) inputs[slot] = patch.convert(inputs[slot], widened(graph.encoding(inputs[slot]), 256));
  }
  std::vector<std::optional<Encoding>> encodings = output_encodings(graph, node);
  for (std::optional<Encoding>& encoding : encodings) encoding = widened(encoding);
  const std::vector<ValueId> outputs = patch.add_node(node.op, std::move(inputs), std::move(encodings));
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.convert(outputs[i], graph.encoding(node.output(i))));
  return patch.say("{} mixes 8 and 16 bits, so it runs in 16", node.op.label());
}

}  // namespace npuc::quant
