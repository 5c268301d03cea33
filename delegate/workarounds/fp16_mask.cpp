// An attention mask of -3.4e38 is infinite in fp16, and then 0 x mask is NaN, as is a Softmax over a fully masked row.
// A constant past fp16's range gets the magnitude 16384, if it only ever reaches ops that "flatten" it: a Softmax, a
// Sigmoid or a Cast to bool. 16384 masks just as well, and three such masks can still be added. Only a fully masked row
// changes: its result then depends on its scores.
#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <vector>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/reduction.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLeastOverflow = 65520;
constexpr float kLeastMaskFactor = 1e9F;  // A smaller factor of a Mul may be an ordinary number and not a mask.
constexpr float kMask = 16384;

bool carries_a_mask(const Node& node, size_t slot) {
  if (const auto* binary = node.op.get_if<ops::Binary>()) {
    const Kind kind = binary->kind;
    return kind == Kind::kAdd || kind == Kind::kSub || kind == Kind::kMul || kind == Kind::kMin || kind == Kind::kMax ||
           (kind == Kind::kDiv && slot == 0);
  }
  if (const auto* cast = node.op.get_if<ops::Cast>()) return is_float(cast->to);
  return node.op.selects_values() || node.op.is<ops::Select>() || node.op.is<ops::Clamp>() ||
         node.op.is<ops::Convert>();
}

bool flattens_a_mask(const Node& node) {
  if (const auto* softmax = node.op.get_if<ops::Softmax>()) return !softmax->log;
  if (const auto* cast = node.op.get_if<ops::Cast>()) return cast->to == DataType::kBool;
  return is_unary(&node, ops::Unary::Kind::kSigmoid);
}

bool is_always_flattened(const Graph& graph, Use first) {
  std::vector<Use> pending = {first};
  std::set<NodeId> seen;
  while (!pending.empty()) {
    const Use use = pending.back();
    pending.pop_back();
    const Node& node = graph.node(use.node);
    if (flattens_a_mask(node)) continue;
    if (!carries_a_mask(node, use.slot) || graph.is_output(node.output())) return false;
    if (seen.insert(node.id).second)
      pending.insert(pending.end(), graph.uses(node.output()).begin(), graph.uses(node.output()).end());
  }
  return true;
}

RewriteResult rewrite_fp16_mask(const Graph& graph, const Node& node, const Target& target) {
  if (!target.has_fp16) return kNoMatch;
  const float least = is_binary(&node, Kind::kMul) ? kLeastMaskFactor : kLeastOverflow;
  const auto is_huge = [&](float value) { return std::abs(value) >= least && !std::isinf(value); };
  for (uint32_t slot = 0; slot < node.inputs.size(); ++slot) {
    const Tensor* constant = graph.constant(node.input(slot));
    if (constant == nullptr || constant->type.dtype != DataType::kFloat32 || !carries_a_mask(node, slot)) continue;
    const std::span<const float> given = constant->values<float>();
    const auto huge = std::ranges::find_if(given, is_huge);
    if (huge == given.end() || !is_always_flattened(graph, {node.id, slot})) continue;

    std::vector<float> values = constant->to_floats();
    for (float& value : values) value = is_huge(value) ? std::copysign(kMask, value) : value;
    Patch patch(graph, node);
    const ValueId mask = patch.constant(Tensor::of(constant->type.shape, values), graph.value_name(node.input(slot)));
    return with_input(patch, node, slot, mask)
        .say("the mask {} is infinite in the NPU's fp16, and became {}", *huge, std::copysign(kMask, *huge));
  }
  return kNoMatch;
}

}  // namespace

const Workaround& fp16_mask() {
  static constexpr Workaround kWorkaround{
      .name = "fp16-mask", .wheel = "2.7.0", .rewrite = rewrite_fp16_mask, .role = Pass::Role::kOptionalRepair};
  return kWorkaround;
}

}  // namespace npuc::workarounds
