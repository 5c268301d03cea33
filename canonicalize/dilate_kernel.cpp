// Where HTP has no dilation, the gaps go into the kernel: k taps become (k - 1) * d + 1. That applies to every
// transposed convolution, every 3-D one, and a grouped one that also strides. Output padding that HTP cannot give,
// because it reaches the stride or exceeds the end pad, becomes taps at the kernel's end. A depthwise kernel of one tap
// gets a second where the rule `depthwise-taps` asks for it on some arch. Exact: the new taps are real zeros, which in
// a quantized weight is the zero point.

#include <algorithm>

#include "canonicalize/rewrites.h"
#include "canonicalize/spread_weight.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {
namespace {

template <class Convolution>
RewriteResult respace(const Graph& graph, const Node& node, Convolution op, const Ints& trailing) {
  const bool is_dilated = op.window.is_dilated();
  if (!is_dilated && trailing == Ints(trailing.size(), 0)) return kNoMatch;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr) return decline("the weight is not a constant");
  const std::optional<Encoding>& encoding = weight->type.encoding;
  if (encoding && (encoding->is_per_block() || encoding->axis.value_or(0) > 1))
    return decline("the weight's scales vary within a kernel");

  TensorType type = weight->type;
  for (int64_t axis = 0; axis < op.window.rank(); ++axis)
    type.shape[axis + 2] = op.window.extent(axis, type.shape[axis + 2]) + trailing[axis];
  const auto place = [&](const Ints& position) {
    int64_t offset = position[0] * type.shape[1] + position[1];
    for (int64_t axis = 0; axis < op.window.rank(); ++axis)
      offset = offset * type.shape[axis + 2] + position[axis + 2] * op.window.dilations[axis];
    return offset;
  };
  std::optional<Tensor> spread = spread_weight(*weight, type, place);
  if (!spread) return decline("the weight would grow to {}", to_string(type.shape));

  Patch patch(graph, node);
  patch.say("{} went into the kernel: {} became {}",
            is_dilated ? "dilation " + to_string(op.window.dilations) : "padding",
            to_string(ops::kernel_size(weight->type.shape, false)), to_string(ops::kernel_size(type.shape, false)));
  op.window.dilations.assign(op.window.rank(), 1);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.constant(std::move(*spread), graph.value_name(inputs[1]));
  return patch.rebuild(node, op, std::move(inputs));
}

bool needs_second_tap(const Graph& graph, const Node& node, const ops::Conv& conv) {
  const TensorType& output = graph.type(node.output());
  const TensorType& weight = graph.type(node.input(1));
  if (conv.groups == 1 || conv.window.rank() > 2 || !output.encoding) return false;
  return output.shape[1] == conv.groups && weight.elements() == conv.groups;
}

RewriteResult add_second_tap(const Graph& graph, const Node& node, ops::Conv conv) {
  Ints trailing(conv.window.rank(), 0);
  ++trailing.back();
  ++conv.window.pads_end.back();
  return respace(graph, node, conv, trailing);
}

}  // namespace

RewriteResult dilate_kernel(const Graph& graph, const Node& node) {
  if (const auto* conv = node.op.get_if<ops::Conv>()) {
    if (needs_second_tap(graph, node, *conv)) return add_second_tap(graph, node, *conv);
    const int64_t rank = conv->window.rank();
    const bool is_grouped =
        conv->groups > 1 || (graph.shape(node.input())[1] == 1 && graph.shape(node.output())[1] == 1);
    if (rank < 3 && !(is_grouped && conv->window.strides != Ints(rank, 1))) return kNoMatch;
    return respace(graph, node, *conv, Ints(rank, 0));
  }
  if (!node.op.is<ops::ConvTranspose>()) return kNoMatch;
  ops::ConvTranspose deconv = node.op.get<ops::ConvTranspose>();
  Ints trailing;
  for (int64_t axis = 0; axis < deconv.window.rank(); ++axis) {
    int64_t& padding = deconv.output_padding[axis];
    const int64_t kept = padding >= deconv.window.strides[axis] ? 0 : std::min(padding, deconv.window.pads_end[axis]);
    trailing.push_back(padding - kept);
    padding = kept;
  }
  return respace(graph, node, deconv, trailing);
}

}  // namespace npuc::canonical
