// Speed rewrites that add Transposes, so that those left in the end stand where they are cheap. ONNX Runtime wraps each
// convolution in Transposes, and cancels them by moving them through the ops between.
#include <algorithm>
#include <optional>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/views.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

// How many nodes to search from an Elu for a convolution. Enough for a residual sum before the Elu, and for the
// overlaps that time-into-rows joins after it.
constexpr int kMostStepsToConv = 6;

bool is_kernel(const Node& node) {
  return node.op.is<ops::Conv>() || node.op.is<ops::ConvTranspose>() || node.op.is<ops::Pool>();
}

bool keeps_layout(const Node& node) {
  return node.op.is_elementwise() || node.op.is<ops::Slice>() || node.op.is<ops::Concat>() || node.op.is<ops::Pad>();
}

bool comes_channels_last(const Graph& graph, ValueId value, int steps) {
  const Node* node = npu_producer(graph, value);
  if (node == nullptr || steps == 0) return false;
  const auto comes = [&](ValueId input) { return comes_channels_last(graph, input, steps - 1); };
  const auto* transpose = node->op.get_if<ops::Transpose>();
  if (transpose != nullptr) return transpose->permutation == Ints{0, 3, 1, 2};
  return is_kernel(*node) || (keeps_layout(*node) && std::ranges::any_of(node->inputs, comes));
}

bool leads_to_kernel(const Graph& graph, ValueId value, int steps) {
  return steps > 0 && std::ranges::any_of(graph.uses(value), [&](Use use) {
           const Node& node = graph.node(use.node);
           return node.cpu_reason.empty() &&
                  (is_kernel(node) || (keeps_layout(node) && leads_to_kernel(graph, node.output(), steps - 1)));
         });
}

}  // namespace

// Transposes a sequence before it is reshaped to [N, C, 1, T]. HTP transposes an image of height 1 far more slowly than
// the same numbers as a matrix.
std::optional<Faster> lift_channels_last(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  if (!node.op.is<ops::Reshape>() || !is_pure_view(graph, node)) return std::nullopt;
  const TensorType& result = graph.type(node.output());
  const Shape& shape = result.shape;
  if (result.rank() != 4 || graph.shape(node.input()) != Shape{shape[0], shape[1], shape[3]}) return std::nullopt;
  if (shape[1] == 1 || shape[3] == 1 || !is_movable(result)) return std::nullopt;
  // The reader must be a convolution or a pool. ONNX Runtime would move the new Transposes on through any other reader,
  // and may then write what HTP refuses.
  const Node* reader = graph.sole_reader(node.output());
  if (reader != nullptr && reader->op.is<ops::Pad>()) reader = graph.sole_reader(reader->output());
  if (reader == nullptr || !is_kernel(*reader) || !reader->cpu_reason.empty()) return std::nullopt;
  if (const Node* producer = graph.producer(node.input()); producer != nullptr && producer->op.is<ops::Transpose>())
    return std::nullopt;  // That Transpose cancels with the one that ONNX Runtime adds.
  const ValueId tokens =
      draft.reshape(as_tokens(draft, node.input(), shape[0], shape[1], shape[3]), {shape[0], 1, shape[3], shape[1]});
  return Faster{draft.transpose(tokens, {0, 3, 1, 2}), "the data is transposed before it becomes 2-D"};
}

// Runs an Elu between convolutions channels last. ONNX Runtime cannot move a Transpose through an Elu, so the data
// would otherwise go channels first and back.
std::optional<Faster> elu_channels_last(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  const auto* unary = node.op.get_if<ops::Unary>();
  if (unary == nullptr || unary->kind != ops::Unary::Kind::kElu) return std::nullopt;
  const TensorType& input = graph.type(node.input());
  if (input.rank() != 4 || input.shape[1] == 1 || !is_movable(input) || !is_movable(graph.type(node.output())))
    return std::nullopt;
  if (!comes_channels_last(graph, node.input(), kMostStepsToConv) ||
      !leads_to_kernel(graph, node.output(), kMostStepsToConv))
    return std::nullopt;
  const ValueId result = draft.redo(node, node.op, {draft.transpose(node.input(), {0, 2, 3, 1})});
  return Faster{draft.transpose(result, {0, 3, 1, 2}), "the Elu works channels last, like the convolutions around it"};
}

}  // namespace npuc::speed
