// A gather or a scatter whose rank is over HTP's limit runs between Reshapes, with the axes that it does not index
// merged. Exact.

#include <span>
#include <utility>
#include <vector>

#include "core/ir/ops/indexing.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {
namespace {

Shape around(const Shape& shape, int64_t axis) {
  return {element_count(std::span(shape).first(axis)), shape[axis], element_count(std::span(shape).subspan(axis + 1))};
}

// The op, and the shapes that it takes its inputs in.
struct Merged {
  Op op;
  std::vector<Shape> shapes;
};

template <class ByElements>
std::optional<Merged> by_elements(ByElements op, const Types& inputs) {
  Shape same = inputs[1].shape;
  same[op.axis] = inputs[0].shape[op.axis];
  if (same != inputs[0].shape) return std::nullopt;  // The indices cover only a corner of the data.
  std::vector<Shape> shapes;
  for (const TensorType& input : inputs) shapes.push_back(around(input.shape, op.axis));
  op.axis = 1;
  return Merged{op, std::move(shapes)};
}

// For GatherND and ScatterND: the indices become a list of tuples, and each slice that a tuple picks becomes one row.
Merged by_slices(const Op& op, const Types& inputs) {
  const Shape& data = inputs[0].shape;
  const int64_t depth = inputs[1].shape.back();
  const int64_t count = inputs[1].elements() / depth;
  const int64_t row = element_count(std::span(data).subspan(depth));
  Shape indexed(data.begin(), data.begin() + depth);
  indexed.push_back(row);
  return {op, {indexed, {count, depth}, {count, row}}};
}

std::optional<Merged> merged_form(const Op& op, const Types& inputs) {
  if (const auto* gather = op.get_if<ops::Gather>())
    return Merged{ops::Gather{1}, {around(inputs[0].shape, gather->axis), {inputs[1].elements()}}};
  if (const auto* gather = op.get_if<ops::GatherElements>()) return by_elements(*gather, inputs);
  if (const auto* scatter = op.get_if<ops::ScatterElements>()) return by_elements(*scatter, inputs);
  const auto* gather = op.get_if<ops::GatherNd>();
  const bool picks_slices = op.is<ops::ScatterNd>() || (gather != nullptr && gather->batch_dims == 0);
  if (picks_slices && inputs[1].shape.back() > 0 && inputs[1].shape.back() < 4) return by_slices(op, inputs);
  return std::nullopt;
}

}  // namespace

RewriteResult merge_indexed_axes(const Graph& graph, const Node& node) {
  const std::optional<Merged> merged = merged_form(node.op, graph.signature(node).inputs);
  if (!merged) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) inputs[slot] = patch.reshape(inputs[slot], merged->shapes[slot]);
  if (inputs == node.inputs) return kNoMatch;
  const ValueId result = patch.add(merged->op, std::move(inputs), graph.encoding(node.output()));
  return patch.replace(node.output(), patch.reshape(result, graph.shape(node.output())))
      .say("{} runs at rank {}", node.op.label(), patch.type(result).rank());
}

}  // namespace npuc::delegate
