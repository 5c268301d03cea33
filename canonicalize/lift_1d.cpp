// A layout-bound op on [N,C,W] becomes Unsqueeze, the same op on [N,C,1,W], Squeeze. Exact. HTP has no 1-D convolution
// or pool; the norms and Resize are lifted too, so that they do not break up a run of rank-4 ops.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {
namespace {

void prepend(Ints& values, int64_t value) { values.insert(values.begin(), value); }

template <class Windowed>
Windowed with_height(Windowed op) {
  prepend(op.window.strides, 1);
  prepend(op.window.dilations, 1);
  prepend(op.window.pads_begin, 0);
  prepend(op.window.pads_end, 0);
  if constexpr (requires { op.kernel; }) prepend(op.kernel, 1);
  if constexpr (requires { op.output_padding; }) prepend(op.output_padding, 0);
  return op;
}

std::optional<Op> lifted(const Op& op, const AxisChange& change) {
  if (const auto* conv = op.get_if<ops::Conv>()) return with_height(*conv);
  if (const auto* deconv = op.get_if<ops::ConvTranspose>()) return with_height(*deconv);
  if (const auto* pool = op.get_if<ops::Pool>()) return with_height(*pool);
  if (const auto* resize = op.get_if<ops::Resize>()) return resize->rearranged(change);
  if (op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>() || op.is<ops::Lrn>()) return op;
  return std::nullopt;
}

}  // namespace

RewriteResult lift_1d(const Graph& graph, const Node& node) {
  if (!node.op.is_layout_bound() || graph.type(node.input()).rank() != 3) return kNoMatch;
  const AxisChange unsqueeze = AxisChange::unit_axis(3, 2);
  const std::optional<Op> op = lifted(node.op, unsqueeze);
  if (!op) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = patch.change_axes(inputs[0], unsqueeze);
  if (ops::is_weighted(node.op)) inputs[1] = patch.change_axes(inputs[1], unsqueeze);
  const std::vector<ValueId> outputs = patch.add_node(*op, std::move(inputs), output_encodings(graph, node));
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.reshape(outputs[i], graph.shape(node.output(i))));
  return patch.say("1-D {} became 2-D", node.op.label());
}

}  // namespace npuc::canonical
