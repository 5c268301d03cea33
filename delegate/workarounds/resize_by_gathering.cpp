// HTP accepts every nearest Resize, and with most roundings and scales picks other elements than ONNX does. Such a
// Resize becomes a Slice or a Gather along each axis. Exact.
#include <algorithm>
#include <numeric>
#include <vector>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/sampling.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kLongestAxis = 1 << 24;  // A float holds every position.

// The input position that each output position reads, found by resizing the ramp 0, 1, 2 and so on.
Ints positions_read(const ops::Resize& resize, size_t axis, int64_t size) {
  ops::Resize line = resize;
  line.sizes = {1, resize.sizes[axis], 1};
  line.scales = {1, resize.scales[axis], 1};
  line.channels_last = true;
  std::vector<float> ramp(size);
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  const std::vector<Tensor> input = {Tensor::of({1, size, 1}, ramp)};
  const std::vector<float> read =
      kernels::evaluate(line, input, Types{{DataType::kFloat32, line.sizes}})[0].to_floats();
  return {read.begin(), read.end()};
}

ValueId pick(Patch& patch, ValueId x, int64_t axis, const Ints& positions) {
  TensorType type = patch.type(x);
  const int64_t count = std::ssize(positions);
  const int64_t step = count > 1 ? positions[1] - positions[0] : 1;
  if (step > 0 &&
      std::ranges::adjacent_find(positions, [&](int64_t a, int64_t b) { return b - a != step; }) == positions.end()) {
    if (count == type.shape[axis]) return x;
    ops::Slice slice = ops::Slice::along(type.shape, axis, positions[0], positions[0] + count);
    slice.steps[axis] = step;
    return patch.add(slice, {x}, type.encoding);
  }
  const ValueId indices = patch.constant(Tensor::from_integers({DataType::kInt32, {count}}, positions));
  if (type.rank() <= 4) return patch.add(ops::Gather{axis}, {x, indices}, type.encoding);
  x = patch.add(ops::Gather{1}, {patch.reshape(x, around_axis(type.shape, axis)), indices}, type.encoding);
  type.shape[axis] = count;
  return patch.reshape(x, type.shape);
}

RewriteResult rewrite_resize_by_gathering(const Graph& graph, const Node& node, const Target& target) {
  const auto* resize = node.op.get_if<ops::Resize>();
  if (resize == nullptr || resize->mode != ops::Interpolation::kNearest || !resize->crop_begin.empty()) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  if (!needs_workaround(target, graph, node) || input.rank() == 0 || std::ranges::max(input.shape) > kLongestAxis)
    return kNoMatch;

  Patch patch(graph, node);
  ValueId x = node.input();
  for (int64_t axis = input.rank() - 1; axis >= 0; --axis)
    x = pick(patch, x, axis, positions_read(*resize, axis, input.shape[axis]));
  return patch.replace(node.output(), patch.convert(x, graph.encoding(node.output())))
      .say("HTP would pick other elements, so a nearest Resize became Slices or Gathers");
}

}  // namespace

const Workaround& resize_by_gathering() {
  static constexpr Workaround kWorkaround{
      .name = "resize-by-gathering", .wheel = "2.7.0", .rewrite = rewrite_resize_by_gathering};
  return kWorkaround;
}

}  // namespace npuc::workarounds
