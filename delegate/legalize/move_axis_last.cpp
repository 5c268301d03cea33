// HTP has Softmax, TopK, LayerNorm and an 8-bit or int32 CumSum only over the last axis, and resizes only the
// spatial axes. Other axes are brought there by Transposes or a Reshape, which the layout often cancels. Exact.

#include <utility>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {
namespace {

Patch between_transposes(const Graph& graph, const Node& node, const Op& op, const Ints& permutation) {
  Patch patch(graph, node);
  const std::vector<ValueId> outputs =
      patch.add_node(op, {patch.transpose(node.input(), permutation)}, output_encodings(graph, node));
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.transpose(outputs[i], inverse(permutation)));
  return patch;
}

template <class AlongAxis>
RewriteResult transpose_axis_last(const Graph& graph, const Node& node, AlongAxis op) {
  const int64_t rank = graph.type(node.input()).rank();
  const int64_t axis = std::exchange(op.axis, rank - 1);
  if (axis == rank - 1) return kNoMatch;
  return between_transposes(graph, node, op, moving_axis(rank, axis, rank - 1))
      .say("{} over axis {} went to the last axis", node.op.label(), axis);
}

// A model converted from TensorFlow resizes NHWC data, so its Resize is put between Transposes to NCHW and back.
RewriteResult put_resize_channels_first(const Graph& graph, const Node& node, const ops::Resize& resize) {
  const Shape& shape = graph.shape(node.input());
  const auto is_resized = [&](size_t axis) { return resize.sizes[axis] != shape[axis] || resize.scales[axis] != 1; };
  if (shape.size() < 3 || is_resized(0) || !is_resized(1) || is_resized(shape.size() - 1)) return kNoMatch;
  const Ints permutation = moving_axis(std::ssize(shape), std::ssize(shape) - 1, 1);
  return between_transposes(graph, node, resize.rearranged(AxisChange::permutation(permutation)), permutation)
      .say("Resize is on channels-last data");
}

RewriteResult flatten_layer_norm(const Graph& graph, const Node& node, const ops::LayerNorm& norm) {
  const Shape& shape = graph.shape(node.input());
  const Shape normalized(shape.begin() + norm.axis, shape.end());
  const int64_t size = element_count(normalized);
  bool is_flat = normalized.size() == 1;
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    const Shape& parameter = graph.shape(node.input(slot));
    if (!broadcasts_to(parameter, padded_to_rank(normalized, std::ssize(shape))))
      return decline("a parameter varies along an axis that is not normalized");
    is_flat = is_flat && parameter == normalized;
  }
  if (is_flat) return kNoMatch;

  Patch patch(graph, node);
  Shape flat(shape.begin(), shape.begin() + norm.axis);
  flat.push_back(size);
  std::vector<ValueId> inputs = {patch.reshape(node.input(), flat)};
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    ValueId parameter = node.input(slot);
    if (graph.type(parameter).elements() != size)
      parameter = patch.add(ops::Expand{padded_to_rank(normalized, std::ssize(shape))}, {parameter});
    inputs.push_back(patch.reshape(parameter, {size}));
  }
  const ValueId result = patch.add(norm, std::move(inputs), graph.encoding(node.output()));
  return patch.replace(node.output(), patch.reshape(result, shape))
      .say("{} over {} runs over one axis", norm.label(), to_string(normalized));
}

}  // namespace

RewriteResult move_axis_last(const Graph& graph, const Node& node) {
  if (const auto* softmax = node.op.get_if<ops::Softmax>()) return transpose_axis_last(graph, node, *softmax);
  if (const auto* top = node.op.get_if<ops::TopK>()) return transpose_axis_last(graph, node, *top);
  if (const auto* sum = node.op.get_if<ops::CumSum>()) {
    const DataType dtype = graph.type(node.input()).dtype;
    if (is_float(dtype) || size_of(dtype) == 2) return kNoMatch;
    // Qualcomm's provider fails to run a Transpose of an int64 sum.
    return dtype == DataType::kInt64 ? kNoMatch : transpose_axis_last(graph, node, *sum);
  }
  if (const auto* resize = node.op.get_if<ops::Resize>()) return put_resize_channels_first(graph, node, *resize);
  if (const auto* norm = node.op.get_if<ops::LayerNorm>()) return flatten_layer_norm(graph, node, *norm);
  return kNoMatch;
}

}  // namespace npuc::delegate
