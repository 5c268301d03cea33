// An HTP op is quantized or float, never both. One with encodings on only some of its tensors runs in float, between
// Dequantize and Quantize, and so does one that HTP has only in float. Exact.

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// A constant float bias does not make the op float, since repair_bias() quantizes it later.
bool may_stay_float(const Graph& graph, const Node& node, size_t slot) {
  return slot == 2 && ops::is_weighted(node.op) && graph.constant(node.input(slot)) != nullptr;
}

bool has_no_quantized_form(const Op& op) {
  return op.is<ops::Cast>() || op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>() ||
         op.is<ops::DynamicQuantizeLinear>();
}

// ONNX Runtime's per-channel mode also gives a norm's scale, or an addend, a scale for each element.
bool has_scales_that_only_products_take(const Graph& graph, const Node& node) {
  if (ops::is_weighted(node.op) || node.op.is<ops::MatMul>() || node.op.selects_values()) return false;
  return std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
    const std::optional<Encoding>& encoding = graph.encoding(input);
    return graph.constant(input) != nullptr && encoding && !encoding->is_per_tensor();
  });
}

}  // namespace

RewriteResult split_mixed_op(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>() || node.op.is_on_stored_values()) return kNoMatch;
  bool any_encoded = false;
  bool any_float = has_no_quantized_form(node.op) || has_scales_that_only_products_take(graph, node);
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const TensorType& type = graph.type(node.input(slot));
    any_encoded = any_encoded || type.encoding;
    any_float = any_float || (type.dtype == DataType::kFloat32 && !may_stay_float(graph, node, slot));
  }
  for (const ValueId output : node.outputs) {
    any_encoded = any_encoded || graph.encoding(output);
    any_float = any_float || graph.type(output).dtype == DataType::kFloat32;
  }
  any_float = any_float || has_only_a_float_kernel(graph, node);
  if (!any_encoded || !any_float) return kNoMatch;
  return as_float_island(graph, node);
}

}  // namespace npuc::quant
