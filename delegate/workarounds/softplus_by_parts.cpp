// HTP's fp16 Softplus is off by 0.01. Relu(x) + Log(1 + Exp(-|x|)) is thirty times as close. The same up to rounding.
#include "core/ir/ops/elementwise.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_softplus_by_parts(const Graph& graph, const Node& node, const Target& target) {
  using enum ops::Unary::Kind;
  if (!is_unary(&node, kSoftplus) || graph.encoding(node.output()) || !target.has_fp16) return kNoMatch;

  Patch patch(graph, node);
  const ValueId x = node.input();
  ValueId bend = x;
  for (const ops::Unary::Kind kind : {kAbs, kNeg, kExp}) bend = patch.add(ops::Unary{kind}, {bend});
  bend = patch.add(ops::Unary{kLog}, {add_binary(patch, Kind::kAdd, bend, add_scalar(patch, 1.0F))});
  const ValueId ramp = patch.add(ops::Clamp{{0, ops::Bounds::kInfinity}}, {x});
  return patch.replace(node.output(), add_binary(patch, Kind::kAdd, ramp, bend))
      .say("Softplus became Relu(x) + Log(1 + Exp(-|x|)), which HTP computes more closely");
}

}  // namespace

const Workaround& softplus_by_parts() {
  static constexpr Workaround kWorkaround{
      .name = "softplus-by-parts", .wheel = "2.7.0", .rewrite = rewrite_softplus_by_parts};
  return kWorkaround;
}

}  // namespace npuc::workarounds
