#include "delegate/speed/heads/attention.h"

#include <algorithm>

#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "delegate/speed/draft.h"

namespace npuc::speed {
namespace {

constexpr size_t kMostAttentionSteps = 10;

bool is_product(const Graph& graph, const Node& node) {
  const auto* product = node.op.get_if<ops::MatMul>();
  const Shape& result = graph.shape(node.output());
  const auto has_every_head = [&](ValueId operand) {
    const Shape& shape = graph.shape(operand);
    return shape.size() == result.size() && std::equal(shape.begin(), shape.end() - 2, result.begin());
  };
  return product != nullptr && !product->transpose_a && result.size() >= 3 &&
         std::ranges::all_of(node.inputs, has_every_head);
}

bool trace_scores(const Graph& graph, ValueId value, Attention& attention, size_t depth) {
  const Node* node = npu_producer(graph, value);
  if (node == nullptr || depth > kMostAttentionSteps || graph.sole_reader(value) == nullptr) return false;
  if (!is_movable(graph.type(value))) return false;
  if (is_product(graph, *node)) {
    attention.scores = node;
    return true;
  }
  const auto* softmax = node->op.get_if<ops::Softmax>();
  if (softmax != nullptr ? softmax->axis + 1 != graph.type(value).rank() : !node->op.is_elementwise()) return false;
  for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
    if (graph.shape(node->input(slot)) == graph.shape(value) &&
        trace_scores(graph, node->input(slot), attention, depth + 1)) {
      attention.steps.push_back({node, slot});
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Attention> attention_ending_at(const Graph& graph, const Node& mix) {
  Attention attention{nullptr, {}, &mix};
  const auto is_softmax = [](const Attention::Step& step) { return step.node->op.is<ops::Softmax>(); };
  if (!is_product(graph, mix) || !trace_scores(graph, mix.input(), attention, 0) ||
      std::ranges::none_of(attention.steps, is_softmax))
    return std::nullopt;
  return attention;
}

}  // namespace npuc::speed
