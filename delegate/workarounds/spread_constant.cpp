// HTP's elementwise ops work at a precision that follows their coarsest operand. So a constant of a few large steps,
// such as zeros with the scale 1 or an attention mask, ruins the activation beside it, and some stall the compiler.
// Such a constant is stored in finer steps. Exact: the real values stay, but for those that saturate the result anyway.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kLeastConstantGain = 4;

// A constant as counts of one step.
struct Steps {
  Ints counts;
  float size;
};

// Clamps an addend to the limit, beyond which it saturates the result whatever it is added to.
void cap(Steps& steps, float limit) {
  steps.size = std::min(steps.size, limit);
  const auto most = static_cast<int64_t>(std::min(std::ceil(limit / steps.size), 0x1p31F));
  for (int64_t& count : steps.counts) count = std::clamp(count, -most, most);
}

// Spreads the counts over as much of the integer range as it can. The factor is a power of two, since only that keeps
// every value to the bit.
Tensor spread(Steps steps, const TensorType& type, Encoding encoding) {
  const int64_t low = std::min<int64_t>(0, std::ranges::min(steps.counts));
  const int64_t high = std::max<int64_t>(0, std::ranges::max(steps.counts));
  const auto room = static_cast<uint64_t>((encoding.max() - encoding.min()) / std::max<int64_t>(1, high - low));
  const auto factor = static_cast<int64_t>(std::bit_floor(room));
  encoding.scale[0] = steps.size / static_cast<float>(factor);
  encoding.zero_point[0] = static_cast<int32_t>(encoding.min() - low * factor);
  for (int64_t& count : steps.counts) count = count * factor + encoding.zero_point[0];
  return Tensor::from_integers(type.encoded_as(encoding), steps.counts);
}

bool selects_from_operands(const Node& node) {
  return node.op.is<ops::Concat>() || node.op.is<ops::Select>() || is_binary(&node, Kind::kMax) ||
         is_binary(&node, Kind::kMin);
}

std::optional<Tensor> constant_in_finer_steps(const Graph& graph, const Node& node, size_t slot,
                                              const Encoding& output) {
  const Tensor* constant = graph.constant(node.input(slot));
  if (constant == nullptr || !constant->type.encoding || constant->type.elements() == 0) return std::nullopt;
  const Encoding& given = *constant->type.encoding;
  if (!given.is_movable() || given.dtype != output.dtype || given.bits != output.bits) return std::nullopt;
  if (selects_from_operands(node)) {
    if (given.scale[0] < kLeastConstantGain * output.scale[0]) return std::nullopt;
    return Tensor::from_floats(constant->type.encoded_as(output), constant->to_floats());
  }

  const std::optional<Encoding>& other = graph.encoding(node.input(1 - slot));
  if (!other || !other->is_movable() || graph.constant(node.input(1 - slot)) != nullptr) return std::nullopt;
  if (given.scale[0] < kLeastConstantGain * other->scale[0]) return std::nullopt;
  Steps steps{constant->to_integers(), given.scale[0]};
  for (int64_t& count : steps.counts) count -= given.zero_point[0];
  if (std::ranges::all_of(steps.counts, [](int64_t count) { return count == 0; }))
    return Tensor::from_floats(constant->type.encoded_as(other), constant->to_floats());
  if (!is_binary(&node, Kind::kMul)) cap(steps, real_peak(output) + real_peak(*other));
  Tensor finer = spread(std::move(steps), constant->type, given);
  const Encoding encoding = finer.type.encoding.value_or(given);
  return encoding.round_trips() && kLeastConstantGain * encoding.scale[0] <= given.scale[0]
             ? std::optional(std::move(finer))
             : std::nullopt;
}

RewriteResult rewrite_spread_constant(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const std::optional<Encoding>& output = graph.encoding(node.output());
  const bool computes = is_binary(&node, Kind::kAdd) || is_binary(&node, Kind::kSub) || is_binary(&node, Kind::kMul);
  if (!output || !output->is_movable() || !(computes || selects_from_operands(node))) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (std::optional<Tensor> finer = constant_in_finer_steps(graph, node, slot, *output))
      inputs[slot] = patch.constant(std::move(*finer), graph.value_name(inputs[slot]));
  }
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, std::move(inputs))
      .say("a constant of {} is stored in finer steps, nearer to those of the activation", node.op.label());
}

}  // namespace

const Workaround& spread_constant() {
  static constexpr Workaround kWorkaround{
      .name = "spread-constant", .wheel = "2.7.0", .rewrite = rewrite_spread_constant};
  return kWorkaround;
}

}  // namespace npuc::workarounds
