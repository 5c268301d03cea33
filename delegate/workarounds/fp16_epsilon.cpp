// An epsilon that keeps a logarithm or a quotient finite guards nothing if it rounds to zero in fp16. It becomes fp16's
// least positive number, whether it is added, is a lower bound, or was fused into a layer's bias or clamp. A norm keeps
// its own: HTP computes those right with an epsilon of 1e-12.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "core/support/half.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLeastHalf = 0x1p-24F;

bool is_lost(float value) { return value > 0 && round_to_half(value) == 0; }

// Every element must be lost, or it is an ordinary constant that happens to have a small one.
bool is_lost_constant(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr && constant->type.dtype == DataType::kFloat32 && constant->type.elements() > 0 &&
         std::ranges::all_of(constant->values<float>(), is_lost);
}

RewriteResult rewrite(const Graph& graph, const Node& node, const Target& target) {
  if (graph.type(node.output()).dtype != DataType::kFloat32) return kNoMatch;
  const bool is_weighted = ops::is_weighted(node.op);
  const auto* clamp = node.op.get_if<ops::Clamp>();
  if (!is_weighted && clamp == nullptr && !is_binary(&node, Kind::kAdd) && !is_binary(&node, Kind::kMax)) return kNoMatch;

  Patch patch(graph, node);
  std::optional<float> epsilon;
  Op op = node.op;
  ops::Bounds bounds = is_weighted ? ops::fused_clamp(op) : clamp != nullptr ? clamp->bounds : ops::Bounds{};
  if (is_lost(bounds.min) && bounds.max >= kLeastHalf) {
    epsilon = std::exchange(bounds.min, kLeastHalf);
    op = is_weighted ? ops::with_clamp(op, bounds) : ops::Clamp{bounds};
  }
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = is_weighted ? 2 : 0; slot < inputs.size(); ++slot) {
    if (!is_lost_constant(graph, inputs[slot])) continue;
    const Tensor& lost = *graph.constant(inputs[slot]);
    epsilon = lost.values<float>()[0];
    const std::vector<float> least(lost.type.elements(), kLeastHalf);
    inputs[slot] = patch.constant(Tensor::of(lost.type.shape, least), graph.value_name(inputs[slot]));
  }
  if (!epsilon || !is_legal(target, graph, node)) return kNoMatch;
  return patch.rebuild(node, op, std::move(inputs))
      .say("the epsilon {} of {} rounds to zero in the NPU's fp16, and became {}", *epsilon, node.op.label(), kLeastHalf);
}

}  // namespace

const Workaround& fp16_epsilon() {
  static constexpr Workaround kWorkaround{.name = "fp16-epsilon", .wheel = "2.7.0", .rewrite = rewrite, .role = Pass::Role::kOptionalRepair};
  return kWorkaround;
}

}  // namespace npuc::workarounds
