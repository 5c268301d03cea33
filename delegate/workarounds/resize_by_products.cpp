// HTP accepts linear and cubic Resizes whose scale, coordinates or filter it does not have, and samples other
// positions. It also miscomputes some linear ones in 3-D at 16 bits. Such a Resize becomes a product with a constant
// matrix along each axis, in float. An axis too long for a matrix gathers and weighs each tap instead. Exact up to
// rounding.
#include <algorithm>
#include <vector>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"
#include "runtime/kernels/reference/resize.h"

namespace npuc::workarounds {
namespace {

using kernels::reference::Samples;

constexpr int64_t kLargestMatrix = 1 << 20;

// multiply() and sum_taps() both resize the middle axis of [outer, length, inner].
ValueId multiply(Patch& patch, ValueId x, const std::vector<Samples>& samples) {
  const Shape shape = patch.type(x).shape;
  const int64_t count = std::ssize(samples);
  std::vector<float> weights(count * shape[1]);
  for (int64_t position = 0; position < count; ++position) {
    for (const auto [index, weight] : samples[position]) weights[position * shape[1] + index] += weight;
  }
  const ValueId matrix = patch.constant(Tensor::of({count, shape[1]}, weights));
  if (shape[2] > 1) return patch.add(ops::MatMul{}, {matrix, x});
  return patch.add(ops::FullyConnected{}, {patch.reshape(x, {shape[0], shape[1]}), matrix});
}

ValueId sum_taps(Patch& patch, ValueId x, const std::vector<Samples>& samples) {
  const int64_t count = std::ssize(samples);
  const size_t taps = std::ranges::max(samples, {}, [](const Samples& each) { return each.size(); }).size();
  ValueId sum = x;
  for (size_t tap = 0; tap < taps; ++tap) {
    std::vector<int32_t> indices;
    std::vector<float> weights;
    for (const Samples& each : samples) {
      indices.push_back(tap < each.size() ? static_cast<int32_t>(each[tap].index) : 0);
      weights.push_back(tap < each.size() ? each[tap].weight : 0);
    }
    const ValueId gathered = patch.add(ops::Gather{1}, {x, patch.constant(Tensor::of({count}, indices))});
    const ValueId term = add_binary(patch, Kind::kMul, gathered, patch.constant(Tensor::of({count, 1}, weights)));
    sum = tap == 0 ? term : add_binary(patch, Kind::kAdd, sum, term);
  }
  return sum;
}

RewriteResult rewrite_resize_by_products(const Graph& graph, const Node& node, const Target& target) {
  const auto* resize = node.op.get_if<ops::Resize>();
  if (resize == nullptr || resize->mode == ops::Interpolation::kNearest || !resize->crop_begin.empty()) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const bool is_wide_volume = input.rank() == 5 && input.dtype == DataType::kUInt16 && is_legal(target, graph, node);
  if (!target.has_fp16 || !(is_wide_volume || needs_workaround(target, graph, node))) return kNoMatch;

  Patch patch(graph, node);
  ValueId x = patch.convert(node.input(), std::nullopt);
  Shape shape = input.shape;
  for (int64_t axis = input.rank() - 1; axis >= 0; --axis) {
    const std::vector<Samples> samples = kernels::reference::resize_samples(*resize, axis, shape[axis]);
    if (samples.empty()) continue;
    x = patch.reshape(x, around_axis(shape, axis));
    x = std::ssize(samples) * shape[axis] <= kLargestMatrix ? multiply(patch, x, samples) : sum_taps(patch, x, samples);
    shape[axis] = std::ssize(samples);
  }
  return patch.replace(node.output(), patch.convert(patch.reshape(x, shape), graph.encoding(node.output())))
      .say("HTP would sample other positions, so a {} Resize became products with constants, in float",
           name_of(resize->mode));
}

}  // namespace

const Workaround& resize_by_products() {
  static constexpr Workaround kWorkaround{
      .name = "resize-by-products", .wheel = "2.7.0", .rewrite = rewrite_resize_by_products};
  return kWorkaround;
}

}  // namespace npuc::workarounds
