// HTP flushes a float layer's result to zero below 2^-14, so an epsilon in its bias or its clamp guards nothing. An
// elementwise op keeps such numbers, so the epsilon becomes an Add or a Max after the layer. Exact.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLeastNormalHalf = 0x1p-14F;

bool is_epsilon(float value) { return value > 0 && value < kLeastNormalHalf; }

RewriteResult rewrite_unfuse_epsilon(const Graph& graph, const Node& node, const Target& target) {
  if (!ops::is_weighted(node.op) || graph.type(node.output()).dtype != DataType::kFloat32) return kNoMatch;
  const ops::Bounds bounds = ops::fused_clamp(node.op);
  const Tensor* bias = node.inputs.size() > 2 ? graph.constant(node.input(2)) : nullptr;
  const bool adds_epsilon =
      bias != nullptr && bias->type.elements() > 0 && std::ranges::all_of(bias->to_floats(), is_epsilon);
  if ((!adds_epsilon && !is_epsilon(bounds.min)) || !is_legal(target, graph, node)) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  if (adds_epsilon) inputs.pop_back();
  ValueId result = add_fence(patch, patch.add(ops::with_clamp(node.op, {}), std::move(inputs)));
  if (adds_epsilon) {
    const int64_t rank = graph.type(node.output()).rank();
    Shape column(rank - ops::channel_axis(node.op, rank), 1);
    column[0] = bias->type.elements();
    result = add_binary(patch, Kind::kAdd, result,
                        patch.constant(Tensor::of(column, bias->to_floats()), graph.value_name(node.input(2))));
  }
  if (!bounds.is_unbounded()) result = patch.add(ops::Clamp{bounds}, {result});
  return patch.replace(node.output(), result).say("the epsilon in a float {} is an op of its own", node.op.label());
}

}  // namespace

const Workaround& unfuse_epsilon() {
  static constexpr Workaround kWorkaround{
      .name = "unfuse-epsilon", .wheel = "2.7.0", .rewrite = rewrite_unfuse_epsilon, .undo = remove_fence};
  return kWorkaround;
}

}  // namespace npuc::workarounds
