// Raises an epsilon that guards a division to one step. Otherwise the 1e-12 in x / Max(d, 1e-12) rounds to zero, and x
// = d = 0 gives 0 / 0 instead of 0.
#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/pass.h"
#include "quant/calibrate/encode.h"
#include "quant/calibrate/fragile.h"

namespace npuc::calibrate {
namespace {

bool reaches_a_divisor(const Graph& graph, ValueId value) {
  return std::ranges::any_of(graph.uses(value), [&](Use use) {
    const Node& reader = graph.node(use.node);
    const std::optional<Fragility> fragility = fragility_of(graph, reader, use.slot);
    const bool keeps_zero =
        fragility == Fragility::kRoot || is_view(reader) || reader.op.is<ops::Convert>() || reader.op.is<ops::Expand>();
    return fragility == Fragility::kDivisor || (keeps_zero && reaches_a_divisor(graph, reader.output()));
  });
}

RewriteResult raise_guard(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  if (!encoding) return kNoMatch;
  const float step = encoding->scale[0];
  const auto is_lost = [&](float guard) {
    return guard > 0 && guard <= step / 2 && reaches_a_divisor(graph, node.output());
  };
  Patch patch(graph, node);
  if (const auto* clamp = node.op.get_if<ops::Clamp>(); clamp != nullptr && is_lost(clamp->bounds.min))
    return patch.rebuild(node, ops::Clamp{{step, clamp->bounds.max}}, node.inputs);
  if (ops::is_weighted(node.op) && is_lost(ops::fused_clamp(node.op).min))
    return patch.rebuild(node, ops::with_clamp(node.op, {step, ops::fused_clamp(node.op).max}), node.inputs);

  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || (binary->kind != ops::Binary::Kind::kAdd && binary->kind != ops::Binary::Kind::kMax))
    return kNoMatch;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    const Tensor* guard = graph.constant(input);
    if (guard == nullptr || guard->type.elements() != 1 || !is_lost(guard->to_floats()[0])) continue;
    input = patch.constant(Tensor::from_floats(guard->type.encoded_as(encoding), std::vector{step}));
    return patch.rebuild(node, node.op, inputs);
  }
  return kNoMatch;
}

}  // namespace

void keep_divisors_positive(Graph& encoded) {
  Report ignored;
  encoded.compact();
  PassRunner(ignored).run(rewrite_pass("raise-guards", raise_guard), encoded);
}

}  // namespace npuc::calibrate
