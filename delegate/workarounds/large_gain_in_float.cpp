// With 16-bit data, HTP's sum of products is off by about a hundred of its own steps. That is nothing while thousands
// of them make a step of the result. It is most of the result if the input uses only a few steps of its range, as one
// that calibration saw as zeros does. So a layer whose every sum is coarser than its result runs in float, which
// without fp16 is on the CPU. Exact.
#include <algorithm>
#include <cmath>
#include <optional>

#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kLargestInput = 65535;  // Zeros get the scale 1. fp16 rounds all but the last 16 steps to a number.

RewriteResult rewrite(const Graph& graph, const Node& node, const Target& target) {
  if (!ops::is_weighted(node.op) || graph.constant(node.input(1)) == nullptr) return kNoMatch;
  const std::optional<Encoding>& data = graph.encoding(node.input());
  const std::optional<Encoding>& weight = graph.encoding(node.input(1));
  const std::optional<Encoding>& output = graph.encoding(node.output());
  if (!data || !weight || !output || data->bits != 16 || !data->is_movable() || !output->is_movable()) return kNoMatch;

  // A 16-bit weight is no better than its upper byte.
  const double weight_step = std::ldexp(std::ranges::min(weight->scale), std::max(weight->bits - 8, 0));
  const double gain = data->scale[0] * weight_step / output->scale[0];
  if (gain <= 1 || real_peak(*output) > kLargestHalf || !is_legal(target, graph, node)) return kNoMatch;
  if (real_peak(*data) > kLargestInput) return decline("its input may not fit fp16");
  return in_float(graph, node)
      .say("a step of the sum of {} is {:.3g} steps of its result, so it runs in float", node.op.label(), gain);
}

}  // namespace

const Workaround& large_gain_in_float() {
  static constexpr Workaround kWorkaround{.name = "large-gain-in-float", .wheel = "2.7.0", .rewrite = rewrite};
  return kWorkaround;
}

}  // namespace npuc::workarounds
