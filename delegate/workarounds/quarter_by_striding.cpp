// HTP gets the last row wrong, for many odd numbers of rows, when it takes the first quarter of a last axis of 4, 8, 16
// or 32 elements, as boxes[:, 0] does. So each quarter is reshaped to a row of its own, and a Slice takes every fourth
// row. Exact.
#include <algorithm>
#include <bit>
#include <ranges>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool has_odd_short_rows(const Shape& shape) {
  if (shape.size() < 2 || shape.back() < 4 || shape.back() > 32) return false;
  const auto rows = std::find_if(shape.rbegin() + 1, shape.rend(), [](int64_t size) { return size != 1; });
  return std::has_single_bit(static_cast<uint64_t>(shape.back())) && rows != shape.rend() && *rows % 2 == 1;
}

bool takes_first_quarter(const Graph& graph, const Node& node, const Shape& shape) {
  const int64_t last = std::ssize(shape) - 1;
  const int64_t quarter = shape.back() / 4;
  if (const auto* slice = node.op.get_if<ops::Slice>()) {
    const ops::Slice first = ops::Slice::along(shape, last, 0, quarter);
    return slice->starts == first.starts && slice->steps == first.steps && slice->sizes == first.sizes;
  }
  const Tensor* indices = graph.constant(node.input(1));
  return node.op.get<ops::Gather>().axis == last && indices != nullptr &&
         std::ranges::equal(indices->to_integers(), std::views::iota(int64_t{0}, quarter));
}

RewriteResult rewrite_quarter_by_striding(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::Slice>() && !node.op.is<ops::Gather>()) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const TensorType& output = graph.type(node.output());
  if (output.elements() == 0 || !has_odd_short_rows(input.shape) || !takes_first_quarter(graph, node, input.shape))
    return kNoMatch;
  if (!moves_exactly(input) || !is_legal(target, graph, node)) return kNoMatch;

  Patch patch(graph, node);
  const int64_t quarter = input.shape.back() / 4;
  const int64_t rows = output.elements() / quarter;
  const ValueId quarters = patch.reshape(node.input(), {4 * rows, quarter});
  const ValueId taken = patch.add(ops::Slice{{0, 0}, {4, 1}, {rows, quarter}}, {quarters}, input.encoding);
  return patch.replace(node.output(), patch.convert(patch.reshape(taken, output.shape), output.encoding))
      .say("the first quarter of each row of {} is taken by a stride", to_string(input.shape));
}

}  // namespace

const Workaround& quarter_by_striding() {
  static constexpr Workaround kWorkaround{
      .name = "quarter-by-striding", .wheel = "2.7.0", .rewrite = rewrite_quarter_by_striding};
  return kWorkaround;
}

}  // namespace npuc::workarounds
