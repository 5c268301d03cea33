// A weight whose scales run along the wrong axis, or whose blocks do not divide their axis, is accepted and
// miscomputed. Its op runs in float. Exact.
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool has_odd_scales(const Op& op, const TensorType& weight, const Encoding& encoding) {
  const ops::WeightAxes axes = ops::weight_axes(op, weight.rank());
  if (encoding.is_per_block())
    return encoding.axis != axes.input || weight.shape[axes.input] % encoding.block_size != 0;
  return encoding.is_per_axis() && encoding.axis != axes.output;
}

RewriteResult rewrite_odd_scales_in_float(const Graph& graph, const Node& node, const Target& target) {
  const Tensor* weight = ops::is_weighted(node.op) ? graph.constant(node.input(1)) : nullptr;
  if (!target.has_fp16 || weight == nullptr || !weight->type.encoding) return kNoMatch;
  if (!has_odd_scales(node.op, weight->type, *weight->type.encoding)) return kNoMatch;
  return in_float(graph, node)
      .say("HTP misreads a weight with {}, so {} runs in float", to_string(*weight->type.encoding), node.op.label());
}

}  // namespace

const Workaround& odd_scales_in_float() {
  static constexpr Workaround kWorkaround{
      .name = "odd-scales-in-float", .wheel = "2.7.0", .rewrite = rewrite_odd_scales_in_float};
  return kWorkaround;
}

}  // namespace npuc::workarounds
