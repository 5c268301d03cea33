// With 16-bit data, HTP's sum of products is off by about a hundred steps of the sum (input scale x weight scale). That
// is harmless while thousands of such steps make one step of the result. It is most of the result if the input uses
// only a few steps of its range, as an input that was all zeros in calibration does. So a layer runs in float if, in
// every channel, a step of the sum is larger than a step of the result. Without fp16 that means on the CPU. Exact.
#include <algorithm>
#include <cmath>
#include <optional>

#include "core/ir/ops/weighted.h"
#include "core/support/half.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

// The peak of an input that was calibrated on zeros, and so has the scale 1. All but its last 16 steps are finite in
// fp16.
constexpr float kLargestInput = 65535;

RewriteResult rewrite_large_gain_in_float(const Graph& graph, const Node& node, const Target& target) {
  if (!ops::is_weighted(node.op) || graph.constant(node.input(1)) == nullptr) return kNoMatch;
  const std::optional<Encoding>& data = graph.encoding(node.input());
  const std::optional<Encoding>& weight = graph.encoding(node.input(1));
  const std::optional<Encoding>& output = graph.encoding(node.output());
  if (!data || !weight || !output || data->bits != 16 || !data->is_movable() || !output->is_movable()) return kNoMatch;

  // A 16-bit weight counts with the step of its upper byte, since HTP is no more precise than that.
  const double weight_step = std::ldexp(std::ranges::min(weight->scale), std::max(weight->bits - 8, 0));
  const double gain = data->scale[0] * weight_step / output->scale[0];
  if (gain <= 1 || real_peak(*output) > kLargestHalf || !is_legal(target, graph, node)) return kNoMatch;
  if (real_peak(*data) > kLargestInput) return decline("its input may not fit fp16");
  return in_float(graph, node)
      .say("a step of the sum of {} is {:.3g} steps of its result, so it runs in float", node.op.label(), gain);
}

}  // namespace

const Workaround& large_gain_in_float() {
  static constexpr Workaround kWorkaround{
      .name = "large-gain-in-float", .wheel = "2.7.0", .rewrite = rewrite_large_gain_in_float};
  return kWorkaround;
}

}  // namespace npuc::workarounds
