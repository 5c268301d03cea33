// HTP has no 3-D max-pool. A maximum over a box is the maximum over depth of the maxima over height and width, and each
// of those is a 2-D pool on a reshaped tensor. Exact.

#include "core/ir/ops/pool.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {

RewriteResult split_max_pool_3d(const Graph& graph, const Node& node) {
  const auto* pool = node.op.get_if<ops::Pool>();
  if (pool == nullptr || !pool->selects_values() || pool->kernel.size() != 3) return kNoMatch;
  const ops::Window& window = pool->window;
  const auto tail = [](const Ints& values) { return Ints(values.begin() + 1, values.end()); };

  ops::Pool planes = *pool;
  planes.kernel = tail(pool->kernel);
  planes.window = {tail(window.strides), tail(window.dilations), tail(window.pads_begin), tail(window.pads_end)};
  ops::Pool depth = *pool;
  depth.kernel = {pool->kernel[0], 1};
  depth.window = {{window.strides[0], 1}, {window.dilations[0], 1}, {window.pads_begin[0], 0}, {window.pads_end[0], 0}};

  const Shape& in = graph.shape(node.input());
  const Shape& out = graph.shape(node.output());
  Patch patch(graph, node);
  ValueId value = patch.reshape(node.input(), {in[0], in[1] * in[2], in[3], in[4]});
  value = patch.add(planes, {value}, patch.type(value).encoding);
  value =
      patch.add(depth, {patch.reshape(value, {in[0], in[1], in[2], out[3] * out[4]})}, graph.encoding(node.output()));
  return patch.replace(node.output(), patch.reshape(value, out)).say("3-D MaxPool became two 2-D ones");
}

}  // namespace npuc::delegate
