// HTP miscomputes a 3-D transposed convolution unless height and width have one stride, and depth and height one pad at
// their start. The axis whose stride differs becomes the depth, between Transposes that merge with the layout's, and a
// Slice does the cropping that the pads cannot. Exact.

#include <algorithm>

#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {
namespace {

RewriteResult move_odd_stride_first(const Graph& graph, const Node& node, ops::ConvTranspose deconv) {
  ops::Window& window = deconv.window;
  const Ints strides = window.strides;
  if (strides[0] != strides[1] && strides[0] != strides[2]) return decline("no two of its strides are equal");
  const int64_t odd = strides[0] == strides[1] ? 2 : 1;
  for (Ints* per_axis :
       {&window.strides, &window.dilations, &window.pads_begin, &window.pads_end, &deconv.output_padding})
    *per_axis = permuted(*per_axis, moving_axis(3, odd, 0));

  const Ints permutation = moving_axis(5, odd + 2, 2);
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (const size_t slot : {0, 1}) inputs[slot] = patch.transpose(inputs[slot], permutation);
  const ValueId result = patch.add(deconv, std::move(inputs), graph.encoding(node.output()));
  return patch.replace(node.output(), patch.transpose(result, inverse(permutation)))
      .say("strides {} became {}", to_string(strides), to_string(window.strides));
}

RewriteResult crop_afterwards(const Graph& graph, const Node& node, ops::ConvTranspose deconv) {
  Ints& pads = deconv.window.pads_begin;
  const int64_t axis = pads[0] > pads[1] ? 0 : 1;
  const int64_t excess = pads[axis] - pads[1 - axis];
  pads[axis] -= excess;

  Patch patch(graph, node);
  const ValueId result = patch.add(deconv, node.inputs, graph.encoding(node.output()));
  const Shape shape = patch.type(result).shape;
  const ops::Slice crop = ops::Slice::along(shape, axis + 2, excess, shape[axis + 2]);
  return patch.replace(node.output(), patch.add(crop, {result}, graph.encoding(node.output())))
      .say("a Slice does some of the cropping");
}

}  // namespace

RewriteResult even_deconv_3d(const Graph& graph, const Node& node) {
  const auto* deconv = node.op.get_if<ops::ConvTranspose>();
  if (deconv == nullptr || deconv->window.rank() != 3) return kNoMatch;
  const ops::Window& window = deconv->window;
  if (window.strides[1] != window.strides[2]) return move_odd_stride_first(graph, node, *deconv);
  if (window.pads_begin[0] != window.pads_begin[1]) return crop_afterwards(graph, node, *deconv);
  return kNoMatch;
}

}  // namespace npuc::canonical
