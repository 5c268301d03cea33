// Exporters write x[..., a:b] = y as a ScatterND whose constant indices list a box. That is a Concat of y with the
// Slices of x around it, which needs no index tensor. Exact.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"

namespace npuc::canonical {
namespace {

struct Box {
  Ints begin;
  Shape size;
};

// The box whose corners are the first and last index, if the indices are all of it in row-major order.
std::optional<Box> indexed_box(const Tensor& indices, const Shape& data) {
  Ints values = indices.to_integers();
  const int64_t depth = indices.type.shape.back();
  if (values.empty()) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t limit = data[i % depth];
    if (values[i] < -limit || values[i] >= limit) return std::nullopt;
    if (values[i] < 0) values[i] += limit;
  }
  Box box{Ints(data.size(), 0), data};
  for (int64_t axis = 0; axis < depth; ++axis) {
    box.begin[axis] = values[axis];
    box.size[axis] = values.end()[axis - depth] - values[axis] + 1;
    if (box.size[axis] < 1) return std::nullopt;
  }
  const int64_t count = std::ssize(values) / depth;
  if (element_count(std::span(box.size).first(depth)) != count) return std::nullopt;
  for (int64_t position = 0; position < count; ++position) {
    for (int64_t axis = depth - 1, rest = position; axis >= 0; rest /= box.size[axis--]) {
      if (values[position * depth + axis] != box.begin[axis] + rest % box.size[axis]) return std::nullopt;
    }
  }
  return box;
}

}  // namespace

RewriteResult scatter_to_concat(const Graph& graph, const Node& node) {
  const auto* scatter = node.op.get_if<ops::ScatterNd>();
  if (scatter == nullptr || scatter->reduction != ops::ScatterReduction::kNone) return kNoMatch;
  const Tensor* indices = graph.constant(node.input(1));
  const TensorType& data = graph.type(node.input(0));
  if (indices == nullptr || (data.encoding && !data.encoding->is_per_tensor())) return kNoMatch;
  const std::optional<Box> box = indexed_box(*indices, data.shape);
  if (!box) return decline("the indices are not one box in order");

  // The updates grow into the whole tensor, an axis at a time.
  Patch patch(graph, node);
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  ValueId result = patch.reshape(node.input(2), box->size);
  ops::Slice region{box->begin, Ints(data.rank(), 1), box->size};
  for (int64_t axis = data.rank() - 1; axis >= 0; --axis) {
    const auto strip = [&](int64_t begin, int64_t end) {
      region.starts[axis] = begin;
      region.sizes[axis] = end - begin;
      return patch.add(region, {node.input(0)}, data.encoding);
    };
    const int64_t end = box->begin[axis] + box->size[axis];
    std::vector<ValueId> parts = {result};
    if (box->begin[axis] > 0) parts.insert(parts.begin(), strip(0, box->begin[axis]));
    if (end < data.shape[axis]) parts.push_back(strip(end, data.shape[axis]));
    if (parts.size() > 1) result = patch.add(ops::Concat{axis}, parts, encoding);
    region.starts[axis] = 0;
    region.sizes[axis] = data.shape[axis];
  }
  return patch.replace(node.output(), patch.convert(result, encoding)).say("a slice assignment became a Concat");
}

}  // namespace npuc::canonical
