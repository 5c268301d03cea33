// HTP multiplies 16 bits by 16 only if the second operand is symmetric. It gets the symmetric encoding that covers its
// range, which costs one more rounding, by up to twice the old step.

#include <algorithm>

#include "ir/ops/weighted.h"
#include "quant/rewrites.h"

namespace npuc::quant {

RewriteResult repair_asymmetric_operand(const Graph& graph, const Node& node) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const std::optional<Encoding>& first = graph.encoding(node.input(0));
  const std::optional<Encoding>& second = graph.encoding(node.input(1));
  if (!first || !second || first->bits != 16 || second->bits != 16) return kNoMatch;
  if (second->is_symmetric() || second->is_per_block() || !second->round_trips()) return kNoMatch;

  Encoding symmetric = *second;
  const bool is_weight = graph.constant(node.input(1)) != nullptr;
  symmetric.dtype = is_weight ? DataType::kInt16 : DataType::kUInt16;
  for (size_t i = 0; i < symmetric.scale.size(); ++i) {
    const int64_t zero = second->zero_point[i];
    const int64_t steps = std::max(second->max() - zero, zero - second->min());
    symmetric.scale[i] = static_cast<float>(static_cast<double>(second->scale[i]) * static_cast<double>(steps) / 32767);
    symmetric.zero_point[i] = is_weight ? 0 : 32768;
  }
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.convert(inputs[1], symmetric);
  return patch.rebuild(node, node.op, std::move(inputs))
      .say("the second operand of a 16 x 16 product must be symmetric: {} became {}", to_string(*second),
           to_string(symmetric));
}

}  // namespace npuc::quant
