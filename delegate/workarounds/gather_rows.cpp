// A GatherND that picks large slices is miscomputed at many shapes. If it indexes one axis, or its indices are
// constant, it is a Gather of the rows of a matrix. Exact.
#include <optional>
#include <span>

#include "core/ir/ops/indexing.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

// Nothing if an index is out of range, which is left for the op to report.
std::optional<Tensor> row_numbers(const Tensor& indices, std::span<const int64_t> sizes) {
  const Ints given = indices.to_integers();
  Ints rows(given.size() / sizes.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    if (given[i] < -size || given[i] >= size) return std::nullopt;
    rows[i / sizes.size()] = rows[i / sizes.size()] * size + (given[i] < 0 ? given[i] + size : given[i]);
  }
  return Tensor::from_integers({DataType::kInt64, {std::ssize(rows)}}, rows);
}

RewriteResult rewrite_gather_rows(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::GatherNd>() || !(is_legal(target, graph, node) || needs_workaround(target, graph, node)))
    return kNoMatch;
  const TensorType& data = graph.type(node.input());
  const TensorType& output = graph.type(node.output());
  const TensorType& indices = graph.type(node.input(1));
  const int64_t depth = indices.shape.back();
  const Tensor* constant = graph.constant(node.input(1));
  if (depth == 0 || depth == data.rank() || (depth > 1 && constant == nullptr) || !moves_exactly(data)) return kNoMatch;

  Patch patch(graph, node);
  const std::span<const int64_t> indexed = std::span(data.shape).first(depth);
  const std::optional<Tensor> known = constant != nullptr ? row_numbers(*constant, indexed) : std::nullopt;
  if (constant != nullptr && !known) return kNoMatch;
  const ValueId rows = known ? patch.constant(*known) : patch.reshape(node.input(1), {indices.elements()});
  const ValueId matrix =
      patch.reshape(node.input(), {element_count(indexed), data.elements() / element_count(indexed)});
  const ValueId picked = patch.reshape(patch.add(ops::Gather{0}, {matrix, rows}, data.encoding), output.shape);
  return patch.replace(node.output(), patch.convert(picked, output.encoding)).say("GatherND became a Gather of rows");
}

}  // namespace

const Workaround& gather_rows() {
  static constexpr Workaround kWorkaround{.name = "gather-rows", .wheel = "2.7.0", .rewrite = rewrite_gather_rows};
  return kWorkaround;
}

}  // namespace npuc::workarounds
