// HTP does not count a negative run-time index from the end, and gives other elements or garbage. So the indices become
// Where(i < 0, i + size, i). Exact.
#include <limits>
#include <optional>
#include <span>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/reduction.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

// The sizes of the axes that the op's indices run along, in a shape that broadcasts to them. Nothing for GatherND, for
// which HTP handles negative indices.
std::optional<Tensor> indexed_sizes(const Graph& graph, const Node& node) {
  std::optional<int64_t> axis;
  if (const auto* gather = node.op.get_if<ops::Gather>()) axis = gather->axis;
  if (const auto* gather = node.op.get_if<ops::GatherElements>()) axis = gather->axis;
  if (const auto* scatter = node.op.get_if<ops::ScatterElements>()) axis = scatter->axis;
  if (!axis && !node.op.is<ops::ScatterNd>()) return std::nullopt;
  const Shape& data = graph.shape(node.input(0));
  const TensorType& indices = graph.type(node.input(1));
  if (indices.elements() == 0 || element_count(data) > std::numeric_limits<int32_t>::max()) return std::nullopt;
  if (axis) return Tensor::from_integers({indices.dtype, {}}, Ints{data[*axis]});
  return Tensor::from_integers({indices.dtype, {indices.shape.back()}}, std::span(data).first(indices.shape.back()));
}

bool is_constant(const Graph& graph, ValueId value, const Ints& values) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr && !is_float(constant->type.real().dtype) && constant->to_integers() == values;
}

// The original indices, if this workaround has already wrapped them by these sizes.
std::optional<ValueId> unwrapped(const Graph& graph, ValueId indices, const Tensor& sizes) {
  const Node* select = graph.producer_if<ops::Select>(indices);
  if (select == nullptr) return std::nullopt;
  const ValueId given = select->input(2);
  const auto is_given_with = [&](size_t slot, Kind kind, const Ints& values) {
    const Node* step = graph.producer(select->input(slot));
    return is_binary(step, kind) && step->input(0) == given && is_constant(graph, step->input(1), values);
  };
  const bool is_wrap = is_given_with(0, Kind::kLess, {0}) && is_given_with(1, Kind::kAdd, sizes.to_integers());
  return is_wrap && graph.type(given) == graph.type(indices) ? std::optional(given) : std::nullopt;
}

// Looks through Casts too: npuc exports ScatterND's indices with a Cast to int64, which a re-imported model still has.
ValueId behind_views_and_casts(const Graph& graph, ValueId value) {
  value = behind_views(graph, value);
  while (const Node* cast = graph.producer_if<ops::Cast>(value)) {
    if (graph.type(cast->input()).dtype != DataType::kInt32 && graph.type(cast->input()).dtype != DataType::kInt64)
      break;
    value = behind_views(graph, cast->input());
  }
  return value;
}

RewriteResult rewrite_wrap_indices(const Graph& graph, const Node& node, const Target& target) {
  const std::optional<Tensor> sizes = indexed_sizes(graph, node);
  if (!sizes) return kNoMatch;
  const ValueId indices = node.input(1);
  const ValueId source = behind_views_and_casts(graph, indices);
  if (graph.constant(source) != nullptr || graph.producer_if<ops::ArgReduce>(source) != nullptr ||
      graph.producer_if<ops::TopK>(source) != nullptr || unwrapped(graph, source, *sizes))
    return kNoMatch;
  if (!is_legal(target, graph, node)) return kNoMatch;

  Patch patch(graph, node);
  const ValueId is_negative = add_binary(patch, Kind::kLess, indices, add_scalar(patch, 0, sizes->type.dtype));
  const ValueId from_end = add_binary(patch, Kind::kAdd, indices, patch.constant(*sizes));
  return with_input(patch, node, 1, patch.add(ops::Select{}, {is_negative, from_end, indices}))
      .say("negative indices of {} are counted from the end beforehand", node.op.label());
}

RewriteResult undo_wrap_indices(const Graph& graph, const Node& node) {
  const std::optional<Tensor> sizes = indexed_sizes(graph, node);
  const std::optional<ValueId> given = sizes ? unwrapped(graph, node.input(1), *sizes) : std::nullopt;
  if (!given) return kNoMatch;
  Patch patch(graph, node);
  return with_input(patch, node, 1, *given);
}

}  // namespace

const Workaround& wrap_indices() {
  static constexpr Workaround kWorkaround{
      .name = "wrap-indices", .wheel = "2.7.0", .rewrite = rewrite_wrap_indices, .undo = undo_wrap_indices};
  return kWorkaround;
}

}  // namespace npuc::workarounds
