// On HTP, a Cast from an integer to bool only narrows the integer, so 5 stays 5 and 256 may be false. The Cast becomes
// x != 0. Exact.
#include "core/ir/ops/conversion.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kHighestRankOfNotEqual = 4;

RewriteResult rewrite_compare_with_zero(const Graph& graph, const Node& node, const Target& target) {
  const auto* cast = node.op.get_if<ops::Cast>();
  if (cast == nullptr || cast->to != DataType::kBool) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  if (input.encoding || is_float(input.dtype) || input.dtype == DataType::kBool || !is_legal(target, graph, node))
    return kNoMatch;

  Patch patch(graph, node);
  ValueId x = node.input();
  if (size_of(input.dtype) < size_of(DataType::kInt32)) x = patch.add(ops::Cast{DataType::kInt32}, {x});
  if (input.rank() > kHighestRankOfNotEqual) x = patch.reshape(x, around_axis(input.shape, 1));
  const ValueId is_set = add_binary(patch, Kind::kNotEqual, x, add_scalar(patch, 0, patch.type(x).dtype));
  return patch.replace(node.output(), patch.reshape(is_set, input.shape)).say("a Cast to bool became x != 0");
}

}  // namespace

const Workaround& compare_with_zero() {
  static constexpr Workaround kWorkaround{
      .name = "compare-with-zero", .wheel = "2.7.0", .rewrite = rewrite_compare_with_zero};
  return kWorkaround;
}

}  // namespace npuc::workarounds
