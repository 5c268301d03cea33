// HTP often miscomputes average and Lp pools with padding, and has no known fault without it. So a Pad does the
// padding. If the average must not count the padding, the result is then multiplied by a correction. No encoding would
// hold that exactly, so such a quantized pool keeps padding that HTP gets right, and with any other runs in float.
// Exact up to rounding.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/pool.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kLongestPooledAxis = 1 << 16;

// The factors that turn the mean of each whole window along an axis into the mean of the elements that count.
Tensor window_corrections(const ops::Pool& pool, int64_t axis, int64_t input_size, const Shape& output) {
  const int64_t before = pool.window.pads_begin[axis];
  const int64_t first = pool.count_include_pad ? 0 : before;
  const int64_t end = before + input_size + (pool.count_include_pad ? pool.window.pads_end[axis] : 0);
  std::vector<float> factors;
  for (int64_t index = 0; index < output[axis + 2]; ++index) {
    const int64_t start = index * pool.window.strides[axis];
    const int64_t counted = std::min(start + pool.kernel[axis], end) - std::max(start, first);
    factors.push_back(static_cast<float>(pool.kernel[axis]) / static_cast<float>(counted));
  }
  Shape column(pool.window.rank() - axis, 1);
  column[0] = std::ssize(factors);
  return Tensor::of(column, factors);
}

RewriteResult rewrite_pad_before_pool(const Graph& graph, const Node& node, const Target& target) {
  const auto* pool = node.op.get_if<ops::Pool>();
  if (pool == nullptr || pool->kind == ops::Pool::Kind::kMax || pool->window.is_dilated()) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const TensorType& output = graph.type(node.output());
  if (std::ranges::max(output.shape) > kLongestPooledAxis || input.elements() == 0 || !moves_exactly(input))
    return kNoMatch;
  const Shape spatial(input.shape.begin() + 2, input.shape.end());
  const ops::Window window = pool->window_without_ceil_mode(spatial);
  if (!window.is_padded()) return kNoMatch;

  std::vector<Tensor> corrections;
  for (int64_t axis = 0; pool->kind == ops::Pool::Kind::kAverage && axis < window.rank(); ++axis) {
    Tensor factors = window_corrections(*pool, axis, spatial[axis], output.shape);
    if (std::ranges::max(factors.values<float>()) > 1) corrections.push_back(std::move(factors));
  }
  if (!corrections.empty() && (input.encoding || output.encoding)) {
    if (!target.has_fp16 || !needs_workaround(target, graph, node)) return kNoMatch;
    return in_float(graph, node).say("HTP miscomputes a quantized average with this padding, so it runs in float");
  }

  ops::Pool plain = *pool;
  plain.ceil_mode = false;
  plain.window.pads_begin = plain.window.pads_end = Ints(window.rank(), 0);
  Patch patch(graph, node);
  ValueId result = patch.add(plain, {add_spatial_pad(patch, node.input(), window)}, output.encoding);
  for (Tensor& factors : corrections)
    result = add_binary(patch, Kind::kMul, result, patch.constant(std::move(factors)));
  return patch.replace(node.output(), result).say("the padding of {} became a Pad", node.op.label());
}

}  // namespace

const Workaround& pad_before_pool() {
  static constexpr Workaround kWorkaround{
      .name = "pad-before-pool", .wheel = "2.7.0", .rewrite = rewrite_pad_before_pool};
  return kWorkaround;
}

}  // namespace npuc::workarounds
