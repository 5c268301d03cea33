// A reflect, edge or wrap Pad that HTP lacks becomes a Concat of the data with Slices of it. Exact.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/movement.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

using Mode = ops::Pad::Mode;

ValueId border(Patch& patch, ValueId x, Mode mode, int64_t axis, int64_t size, bool at_end) {
  const TensorType type = patch.type(x);
  const int64_t length = type.shape[axis];
  ops::Slice slice = ops::Slice::along(type.shape, axis, 0, mode == Mode::kEdge ? 1 : size);
  if (mode == Mode::kReflect) {
    slice.starts[axis] = at_end ? length - 2 : size;
    slice.steps[axis] = size > 1 ? -1 : 1;
  } else if (at_end == (mode == Mode::kEdge)) {
    slice.starts[axis] = length - slice.sizes[axis];
  }
  const ValueId part = patch.add(slice, {x}, type.encoding);
  if (slice.sizes[axis] == size) return part;
  Ints repeats(type.rank(), 1);
  repeats[axis] = size;
  return patch.add(ops::Tile{repeats}, {part}, type.encoding);
}

RewriteResult rewrite_pad_by_joining(const Graph& graph, const Node& node, const Target& target) {
  const auto* pad = node.op.get_if<ops::Pad>();
  if (pad == nullptr || pad->mode == Mode::kConstant) return kNoMatch;
  if (!needs_workaround(target, graph, node)) return kNoMatch;

  Patch patch(graph, node);
  ValueId result = node.input();
  const TensorType& type = graph.type(result);
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const int64_t widest = std::max(pad->begin[axis], pad->end[axis]);
    if (widest == 0) continue;
    if (pad->mode != Mode::kEdge && widest > type.shape[axis] - (pad->mode == Mode::kReflect ? 1 : 0))
      return decline("it goes over axis {} more than once", axis);
    std::vector<ValueId> parts;
    if (pad->begin[axis] > 0) parts.push_back(border(patch, result, pad->mode, axis, pad->begin[axis], false));
    parts.push_back(result);
    if (pad->end[axis] > 0) parts.push_back(border(patch, result, pad->mode, axis, pad->end[axis], true));
    result = patch.add(ops::Concat{axis}, std::move(parts), type.encoding);
  }
  return patch.replace(node.output(), patch.convert(result, graph.encoding(node.output())))
      .say("{} padding became Slices and a Concat", name_of(pad->mode));
}

}  // namespace

const Workaround& pad_by_joining() {
  static constexpr Workaround kWorkaround{
      .name = "pad-by-joining", .wheel = "2.7.0", .rewrite = rewrite_pad_by_joining};
  return kWorkaround;
}

}  // namespace npuc::workarounds
