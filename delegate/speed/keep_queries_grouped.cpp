// Between the two products of a grouped attention, the scores are reshaped to a head for each query and back. The
// scale, the mask and the Softmax work as well on the stacked rows, so both Reshapes go. A mask that all heads share is
// repeated for each query of a group.
#include <algorithm>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/rewrite/views.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

constexpr size_t kMostGroupedSteps = 8;

struct GroupedStep {
  const Node* node;
  size_t slot;  // The operand that holds the scores.
};

// The steps from the Reshape that separates the query heads up to the value, in order. Empty if anything but
// elementwise ops and a Softmax is between them.
std::vector<GroupedStep> steps_to(const Graph& graph, ValueId value, const Shape& grouped, size_t depth = 0) {
  const Node* node = npu_producer(graph, value);
  if (node == nullptr || depth > kMostGroupedSteps || graph.sole_reader(value) == nullptr) return {};
  if (!is_movable(graph.type(value))) return {};
  if (node->op.is<ops::Reshape>())
    return is_pure_view(graph, *node) && graph.shape(node->input()) == grouped ? std::vector<GroupedStep>{{node, 0}}
                                                                               : std::vector<GroupedStep>{};
  const auto* softmax = node->op.get_if<ops::Softmax>();
  if (softmax != nullptr ? softmax->axis + 1 != std::ssize(grouped) : !node->op.is_elementwise()) return {};
  for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
    if (graph.shape(node->input(slot)) != graph.shape(value)) continue;
    std::vector<GroupedStep> steps = steps_to(graph, node->input(slot), grouped, depth + 1);
    if (steps.empty()) continue;
    steps.push_back({node, slot});
    return steps;
  }
  return {};
}

// Adapts an operand such as a mask, which broadcasts to the shape `scores`, so that it broadcasts to `grouped`.
std::optional<ValueId> grouped_operand(Draft& draft, ValueId operand, const Shape& scores, const Shape& grouped) {
  const std::optional<Encoding>& encoding = draft.type(operand).encoding;
  const int64_t rank = std::ssize(scores);
  Shape shape = padded_to_rank(draft.shape(operand), rank);
  const int64_t heads = shape[rank - 3];
  const int64_t queries = shape[rank - 2];
  if (heads == 1 && queries == 1) return operand;
  if (queries != scores[rank - 2] || (encoding && !is_movable(draft.type(operand)))) return std::nullopt;
  if (heads == 1) {
    const std::vector<ValueId> copies(grouped[rank - 2] / queries, operand);
    return draft.concat(copies, draft.type(operand).rank() - 2);
  }
  std::copy_n(grouped.end() - 3, 2, shape.end() - 3);
  return draft.reshape(operand, shape);
}

}  // namespace

std::optional<Faster> keep_queries_grouped(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  if (!node.op.is<ops::Reshape>() || !is_pure_view(graph, node)) return std::nullopt;
  const Shape& scores = graph.shape(node.input());
  const Shape& grouped = graph.shape(node.output());
  if (scores.size() < 3 || grouped.size() != scores.size() || element_count(scores) == 0) return std::nullopt;
  if (grouped.back() != scores.back() || !std::equal(scores.begin(), scores.end() - 3, grouped.begin()) ||
      grouped.end()[-2] % scores.end()[-2] != 0)
    return std::nullopt;
  const std::vector<GroupedStep> steps = steps_to(graph, node.input(), grouped);
  if (steps.empty()) return std::nullopt;

  ValueId value = steps[0].node->input();
  for (auto step = steps.begin() + 1; step != steps.end(); ++step) {
    std::vector<ValueId> inputs = step->node->inputs;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const std::optional<ValueId> operand =
          slot == step->slot ? value : grouped_operand(draft, inputs[slot], scores, grouped);
      if (!operand) return std::nullopt;
      inputs[slot] = *operand;
    }
    value = draft.redo(*step->node, step->node->op, std::move(inputs));
  }
  return Faster{value, "the attention's scores stay grouped by key head"};
}

}  // namespace npuc::speed
