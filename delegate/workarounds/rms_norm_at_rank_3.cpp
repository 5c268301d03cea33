// RMSNorm is miscomputed at rank 4 if it has few channels. It runs with the leading axes merged. Exact.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/normalization.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_rms_norm_at_rank_3(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const auto* norm = node.op.get_if<ops::LayerNorm>();
  if (norm == nullptr || !norm->rms) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const TensorType& output = graph.type(node.output());
  if (input.rank() != 4 || norm->axis != 3 || !moves_exactly(input) || !moves_exactly(output)) return kNoMatch;
  const auto is_row = [&](ValueId value) { return graph.type(value).rank() <= 1; };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_row)) return kNoMatch;

  ops::LayerNorm lower = *norm;
  lower.axis = 2;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = patch.reshape(inputs[0], {1, around_axis(input.shape, 3)[0], input.shape[3]});
  return patch.replace(node.output(), patch.reshape(patch.add(lower, std::move(inputs), output.encoding), input.shape))
      .say("RmsNorm runs at rank 3");
}

}  // namespace

const Workaround& rms_norm_at_rank_3() {
  static constexpr Workaround kWorkaround{
      .name = "rms-norm-at-rank-3", .wheel = "2.7.0", .rewrite = rewrite_rms_norm_at_rank_3};
  return kWorkaround;
}

}  // namespace npuc::workarounds
