// HTP multiplies by a 16-bit weight with an error of a few of its steps, which ruins one that uses only some hundred of
// them. Such a weight is stored in finer steps, as far as its bias still fits int32. Exact, with a power of two.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kLeastGain = 4;

// How many times finer the steps can be before the tensor's largest value leaves the integer range.
int64_t room_in(const Tensor& tensor, const Encoding& encoding) {
  int64_t peak = 1;
  for (const int64_t stored : tensor.to_integers()) peak = std::max(peak, std::abs(stored - encoding.zero_point[0]));
  return (encoding.max() - encoding.zero_point[0]) / peak;
}

// Whether every scale is large enough that dividing it by a power of two, up to 2^15, stays exact.
bool has_room_below(const Encoding& encoding) {
  return std::ranges::all_of(encoding.scale, [](float scale) { return scale > 0 && std::isnormal(scale / 0x1p15F); });
}

Tensor in_finer_steps(const Tensor& tensor, Encoding encoding, int64_t factor) {
  Ints stored = tensor.to_integers();
  for (int64_t& value : stored) value = (value - encoding.zero_point[0]) * factor + encoding.zero_point[0];
  for (float& scale : encoding.scale) scale /= static_cast<float>(factor);
  return Tensor::from_integers(tensor.type.encoded_as(encoding), stored);
}

RewriteResult rewrite_spread_weight(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const std::optional<Encoding>& weight = graph.encoding(node.input(1));
  if (!weight || weight->bits != 16 || weight->is_per_block() || !graph.encoding(node.output())) return kNoMatch;

  int64_t room = std::numeric_limits<int64_t>::max();
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    const Tensor* constant = graph.constant(node.input(slot));
    const std::optional<Encoding>& encoding = graph.encoding(node.input(slot));
    if (constant == nullptr || !encoding || !encoding->is_symmetric() || !has_room_below(*encoding)) return kNoMatch;
    room = std::min(room, room_in(*constant, *encoding));
    if (room < kLeastGain) return kNoMatch;
  }

  const auto factor = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(room)));
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 1; slot < inputs.size(); ++slot) {
    const Tensor& given = *graph.constant(inputs[slot]);
    if (std::ranges::all_of(given.to_floats(), [](float value) { return value == 0; }) && slot == 1) return kNoMatch;
    inputs[slot] = patch.constant(in_finer_steps(given, given.type.encoding.value_or(Encoding{}), factor),
                                  graph.value_name(inputs[slot]));
  }
  return patch.rebuild(node, node.op, std::move(inputs))
      .say("a 16-bit weight is stored in steps {} times finer", factor);
}

}  // namespace

const Workaround& spread_weight() {
  static constexpr Workaround kWorkaround{.name = "spread-weight", .wheel = "2.7.0", .rewrite = rewrite_spread_weight};
  return kWorkaround;
}

}  // namespace npuc::workarounds
