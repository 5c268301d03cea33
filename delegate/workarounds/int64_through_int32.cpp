// HTP refuses, or fails to run, a Transpose or a GatherND of int64, and a Cast to int64 from anything but int32. Each
// goes through int32, which the values must fit on the NPU anyway. Exact.
#include <utility>
#include <vector>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr ops::Cast kWiden{.to = DataType::kInt64};

RewriteResult rewrite_int64_through_int32(const Graph& graph, const Node& node, const Target& target) {
  const TensorType& output = graph.type(node.output());
  if (output.dtype != DataType::kInt64 || node.inputs.empty()) return kNoMatch;
  const DataType from = graph.type(node.input()).dtype;
  const bool is_cast = node.op.is<ops::Cast>() && from != DataType::kInt32 && from != DataType::kInt64;
  if (!is_cast && !node.op.is<ops::Transpose>() && !node.op.is<ops::GatherNd>()) return kNoMatch;
  if (!is_legal(target, graph, node) || graph.constant(node.input()) != nullptr) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = narrowed(patch, inputs[0]);
  ValueId result = is_cast ? inputs[0] : patch.add(node.op, std::move(inputs));
  // Without the Reshapes, ONNX Runtime would move a Transpose past the second Cast.
  if (node.op.is<ops::Transpose>() || output.rank() > 4) result = patch.reshape(result, {output.elements()});
  return patch.replace(node.output(), patch.reshape(patch.add(kWiden, {result}), output.shape))
      .say("{} reaches int64 through int32", node.op.label());
}

}  // namespace

const Workaround& int64_through_int32() {
  static constexpr Workaround kWorkaround{
      .name = "int64-through-int32", .wheel = "2.7.0", .rewrite = rewrite_int64_through_int32};
  return kWorkaround;
}

}  // namespace npuc::workarounds
