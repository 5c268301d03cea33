// A Pad with -inf before a MaxPool becomes the pool's own padding, which takes no part in a maximum either. Exact. Left
// unfused, the padded tensor could not be quantized, since no integer range holds -inf.
#include <limits>

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"

namespace npuc::canonical {

RewriteResult fuse_pad_into_pool(const Graph& graph, const Node& node) {
  const Node* before =
      node.op.is<ops::Pool>() && node.op.selects_values() ? float_producer(graph, node.input()) : nullptr;
  const auto* pad = before != nullptr ? before->op.get_if<ops::Pad>() : nullptr;
  if (pad == nullptr || pad->mode != ops::Pad::Mode::kConstant || !(pad->value <= std::numeric_limits<float>::lowest()))
    return kNoMatch;
  ops::Pool pool = node.op.get<ops::Pool>();
  if (pool.ceil_mode || pool.window.is_dilated()) return decline("the pool has ceil_mode, or is dilated");
  if (pad->begin[0] + pad->begin[1] + pad->end[0] + pad->end[1] > 0) return decline("the Pad is not spatial");
  for (size_t axis = 0; axis < pool.kernel.size(); ++axis) {
    pool.window.pads_begin[axis] += pad->begin[axis + 2];
    pool.window.pads_end[axis] += pad->end[axis + 2];
    if (pool.window.pads_begin[axis] >= pool.kernel[axis] || pool.window.pads_end[axis] >= pool.kernel[axis])
      return decline("a window would hold nothing but padding");
  }
  Patch patch(graph, node);
  return patch.credit(*before).rebuild(node, pool, {before->input()}).say("folded a Pad of -inf into MaxPool");
}

}  // namespace npuc::canonical
