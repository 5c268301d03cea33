// An op on constants becomes a constant, computed by the reference kernels. A quantized constant stays quantized
// through ops that only select from it, so a weight that the model transposes or slices keeps its integers.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "core/support/text.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::canonical {
namespace {

// A result over this size is folded only if it is not much larger than what it is made from.
constexpr int64_t kLargeResult = int64_t{1} << 24;
constexpr int64_t kMostGrowth = 8;

std::optional<Encoding> sliced(const Encoding& encoding, const ops::Slice& slice) {
  if (!encoding.is_per_axis() || !encoding.axis) return std::nullopt;
  const int64_t axis = *encoding.axis;
  Encoding result = encoding;
  result.scale.resize(slice.sizes[axis]);
  result.zero_point.resize(slice.sizes[axis]);
  for (int64_t i = 0; i < slice.sizes[axis]; ++i) {
    result.scale[i] = encoding.scale[slice.starts[axis] + i * slice.steps[axis]];
    result.zero_point[i] = encoding.zero_point[slice.starts[axis] + i * slice.steps[axis]];
  }
  return result;
}

// The encoding under which the op's result is just a selection of the stored values.
std::optional<Encoding> carried_encoding(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  if (!encoding || graph.encoding(node.output()) || !node.op.selects_values() || !encoding->round_trips())
    return std::nullopt;
  for (size_t slot = 1; slot < quant::selected_inputs(node); ++slot) {
    if (graph.encoding(node.input(slot)) != encoding) return std::nullopt;
  }
  if (encoding->is_per_tensor()) return encoding;
  return node.op.is<ops::Slice>() ? sliced(*encoding, node.op.get<ops::Slice>()) : std::nullopt;
}

// The bytes that folding would add. A result of no more elements than the operands that it replaces counts as none.
int64_t growth(const Graph& graph, const Node& node) {
  int64_t freed = 0;
  for (const ValueId input : node.inputs)
    freed += graph.sole_reader(input) != nullptr ? graph.type(input).elements() : 0;
  const TensorType& result = graph.type(node.output());
  return result.elements() > freed ? result.bytes() : 0;
}

}  // namespace

RewriteResult fold_constants(const Graph& graph, const Node& node, int64_t& room) {
  std::vector<Tensor> inputs;
  int64_t input_bytes = 0;
  for (const ValueId input : node.inputs) {
    if (graph.constant(input) == nullptr) return kNoMatch;
    inputs.push_back(*graph.constant(input));
    input_bytes += graph.type(input).bytes();
  }
  if (node.op.is_layout_bound()) return kNoMatch;
  if (quant::is_dequantize(graph, node) && !graph.uses(node.output()).empty()) return quant::fold_qdq(graph, node);
  if (RewriteResult view = fold_constant_view(graph, node); std::holds_alternative<Patch>(view)) return view;

  Types types = graph.signature(node).outputs;
  const int64_t added = growth(graph, node);
  if (added > room || (types[0].bytes() > kLargeResult && types[0].bytes() > kMostGrowth * input_bytes)) {
    return decline("the result would take {}", format_bytes(types[0].bytes()));
  }
  room -= added;
  const std::optional<Encoding> carried = carried_encoding(graph, node);
  if (carried) types[0] = types[0].encoded_as(carried);

  Patch patch(graph, node);
  const std::vector<Tensor> results = kernels::evaluate(node.op, inputs, types);
  if (carried) return patch.replace_by_encoded(node.output(), patch.constant(results[0]));
  for (size_t i = 0; i < results.size(); ++i) patch.replace(node.output(i), patch.constant(results[i]));
  return node.op.is<ops::Convert>() ? patch : patch.say("folded {} of constants", node.op.label());
}

}  // namespace npuc::canonical
