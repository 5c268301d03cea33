// A 3-D ConvTranspose is miscomputed unless its height and width have one stride, and its depth and height one leading
// pad. Zeros between the input's elements stand for the rest of each stride, and a Slice does the cropping. Exact.
#include <numeric>
#include <utility>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

ValueId spread_with_zeros(Patch& patch, ValueId x, int64_t axis, int64_t factor) {
  if (factor == 1) return x;
  TensorType type = patch.type(x);
  const Shape parts = around_axis(type.shape, axis);
  x = patch.reshape(x, {parts[0] * parts[1], parts[2]});
  x = patch.add(ops::Pad{{0, 0}, {0, (factor - 1) * parts[2]}}, {x}, type.encoding);
  type.shape[axis] *= factor;
  return patch.reshape(x, type.shape);
}

RewriteResult rewrite_even_deconv_strides(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::ConvTranspose>() || !needs_workaround(target, graph, node)) return kNoMatch;
  ops::ConvTranspose conv = node.op.get<ops::ConvTranspose>();
  ops::Window& window = conv.window;
  const TensorType& output = graph.type(node.output());
  if (window.rank() != 3 || !moves_exactly(graph.type(node.input())) || !moves_exactly(output)) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  const int64_t stride = std::gcd(window.strides[1], window.strides[2]);
  for (const int64_t axis : {1, 2})
    inputs[0] = spread_with_zeros(patch, inputs[0], axis + 2, std::exchange(window.strides[axis], stride) / stride);
  const ops::Slice crop{
      {0, 0, window.pads_begin[0], window.pads_begin[1], window.pads_begin[2]}, Ints(5, 1), output.shape};
  window.pads_begin = window.pads_end = conv.output_padding = Ints(3, 0);
  return patch.rebuild(node, crop, {patch.add(conv, std::move(inputs), output.encoding)})
      .say("a 3-D ConvTranspose has the stride {} in height and width, over an input with zeros between", stride);
}

}  // namespace

const Workaround& even_deconv_strides() {
  static constexpr Workaround kWorkaround{
      .name = "even-deconv-strides", .wheel = "2.7.0", .rewrite = rewrite_even_deconv_strides};
  return kWorkaround;
}

}  // namespace npuc::workarounds
