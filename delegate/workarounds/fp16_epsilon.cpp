// An epsilon that keeps a logarithm or a quotient finite guards nothing if it rounds to zero in fp16. One that is
// added, or is a lower bound, becomes fp16's least positive number. The earlier pass unfuse-epsilon has moved such
// epsilons out of biases and fused clamps. A norm keeps its epsilon: HTP computes norms right even with an epsilon of
// 1e-12.
#include <algorithm>
#include <optional>
#include <vector>

#include "core/ir/ops/elementwise.h"
#include "core/support/half.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLeastHalf = 0x1p-24F;

bool is_lost(float value) { return value > 0 && round_to_half(value) == 0; }

// Every element must round to zero in fp16. Otherwise it is an ordinary constant that happens to have a tiny element.
bool is_lost_constant(const Tensor* constant) {
  return constant != nullptr && constant->type.dtype == DataType::kFloat32 && constant->type.elements() > 0 &&
         std::ranges::all_of(constant->values<float>(), is_lost);
}

RewriteResult rewrite_fp16_epsilon(const Graph& graph, const Node& node, const Target& target) {
  if (graph.type(node.output()).dtype != DataType::kFloat32) return kNoMatch;
  Patch patch(graph, node);
  std::optional<float> epsilon;
  if (const auto* clamp = node.op.get_if<ops::Clamp>()) {
    if (!is_lost(clamp->bounds.min) || clamp->bounds.max < kLeastHalf) return kNoMatch;
    epsilon = clamp->bounds.min;
    patch.rebuild(node, ops::Clamp{{kLeastHalf, clamp->bounds.max}}, node.inputs);
  } else if (is_binary(&node, Kind::kAdd) || is_binary(&node, Kind::kMax)) {
    const size_t slot = graph.constant(node.input(0)) != nullptr ? 0 : 1;
    const Tensor* lost = graph.constant(node.input(slot));
    if (!is_lost_constant(lost)) return kNoMatch;
    epsilon = lost->values<float>()[0];
    const Tensor least = Tensor::of(lost->type.shape, std::vector<float>(lost->type.elements(), kLeastHalf));
    with_input(patch, node, slot, patch.constant(least, graph.value_name(node.input(slot))));
  }
  if (!epsilon || !is_legal(target, graph, node)) return kNoMatch;
  return patch.say("the epsilon {} of {} rounds to zero in the NPU's fp16, and became {}", *epsilon, node.op.label(),
                   kLeastHalf);
}

}  // namespace

const Workaround& fp16_epsilon() {
  static constexpr Workaround kWorkaround{
      .name = "fp16-epsilon", .wheel = "2.7.0", .rewrite = rewrite_fp16_epsilon, .role = Pass::Role::kOptionalRepair};
  return kWorkaround;
}

}  // namespace npuc::workarounds
