// HTP miscomputes ceil_mode, so what it adds becomes padding at the end. An average must not count that new padding, so
// any padding that it does count becomes a Pad. Exact.
#include "core/ir/ops/pool.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_pool_without_ceil_mode(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const auto* given = node.op.get_if<ops::Pool>();
  if (given == nullptr || !given->ceil_mode) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  ops::Pool pool = *given;
  pool.ceil_mode = false;
  pool.window = given->window_without_ceil_mode({input.shape.begin() + 2, input.shape.end()});
  for (int64_t axis = 0; axis < pool.window.rank(); ++axis) {
    // ONNX Runtime refuses a pad as large as the kernel. Only a dilated pool can need one.
    if (pool.window.pads_end[axis] >= pool.kernel[axis]) return kNoMatch;
  }

  Patch patch(graph, node);
  ValueId x = node.input();
  if (pool.count_include_pad && pool.window != given->window) {
    pool.count_include_pad = false;
    if (given->window.is_padded()) {
      if (!moves_exactly(input)) return kNoMatch;
      x = add_spatial_pad(patch, x, given->window);
    }
    for (int64_t axis = 0; axis < pool.window.rank(); ++axis) {
      pool.window.pads_begin[axis] = 0;
      pool.window.pads_end[axis] -= given->window.pads_end[axis];
    }
  }
  return patch.rebuild(node, pool, {x}).say("the ceil_mode of {} became padding", node.op.label());
}

}  // namespace

const Workaround& pool_without_ceil_mode() {
  static constexpr Workaround kWorkaround{
      .name = "pool-without-ceil-mode", .wheel = "2.7.0", .rewrite = rewrite_pool_without_ceil_mode};
  return kWorkaround;
}

}  // namespace npuc::workarounds
