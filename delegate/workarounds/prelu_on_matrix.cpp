// HTP takes a PRelu's 16-bit slopes only on the last axis. The data is reshaped to a matrix, so that the slopes stay on
// that axis when ONNX Runtime moves Transposes. Exact.
#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool has_wide_slopes(const Graph& graph, const Node* node) {
  if (!is_binary(node, Kind::kPrelu)) return false;
  const TensorType& input = graph.type(node->input());
  const TensorType& slope = graph.type(node->input(1));
  const TensorType& output = graph.type(node->output());
  return slope.encoding && size_of(slope.dtype) == 2 && slope.rank() == 1 && slope.elements() > 1 &&
         input.shape == output.shape && input.encoding && output.encoding && moves_exactly(input) &&
         moves_exactly(output);
}

RewriteResult rewrite_prelu_on_matrix(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!has_wide_slopes(graph, &node) || graph.type(node.output()).rank() <= 2) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  Patch patch(graph, node);
  const ValueId matrix = patch.reshape(node.input(), {output.elements() / output.shape.back(), output.shape.back()});
  const ValueId result = patch.add(node.op, {matrix, node.input(1)}, output.encoding);
  return patch.replace(node.output(), patch.reshape(result, output.shape)).say("a 16-bit PRelu runs on a matrix");
}

RewriteResult undo_prelu_on_matrix(const Graph& graph, const Node& node) {
  const Node* prelu = node.op.is<ops::Reshape>() && is_pure_view(graph, node) ? graph.producer(node.input()) : nullptr;
  if (prelu == nullptr || !has_wide_slopes(graph, prelu) || graph.sole_reader(node.input()) == nullptr) return kNoMatch;
  const Node* first = pure_view_behind<ops::Reshape>(graph, prelu->input());
  const Shape& shape = graph.shape(node.output());
  if (first == nullptr || graph.shape(first->input()) != shape) return kNoMatch;
  if (shape.size() > 4 || shape.back() != graph.shape(node.input()).back()) return kNoMatch;
  return Patch(graph, *prelu).rebuild(node, prelu->op, {first->input(), prelu->input(1)});
}

}  // namespace

const Workaround& prelu_on_matrix() {
  static constexpr Workaround kWorkaround{
      .name = "prelu-on-matrix", .wheel = "2.7.0", .rewrite = rewrite_prelu_on_matrix, .undo = undo_prelu_on_matrix};
  return kWorkaround;
}

}  // namespace npuc::workarounds
