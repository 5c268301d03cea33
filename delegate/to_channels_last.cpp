// A layout-bound op becomes Transpose, its channels-last form, Transpose, with its weight in QNN's layout. Exact.

#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "delegate/rewrites.h"

namespace npuc::delegate {
namespace {

Op channels_last_form(const Op& op, const Ints& permutation) {
  const auto* resize = op.get_if<ops::Resize>();
  std::vector<Attribute> attributes =
      (resize != nullptr ? Op(resize->rearranged(AxisChange::permutation(permutation))) : op).attributes();
  for (Attribute& attribute : attributes) {
    if (attribute.name == "channels_last") attribute.value = true;
  }
  return Op::from_attributes(op.name(), attributes);
}

// The kernel's axes, then the input channels, then the output channels.
Ints weight_permutation(const Op& op, int64_t rank) {
  const ops::WeightAxes axes = ops::weight_axes(op, rank);
  Ints permutation = identity_permutation(rank);
  permutation.erase(permutation.begin(), permutation.begin() + 2);
  permutation.push_back(axes.input);
  permutation.push_back(axes.output);
  return permutation;
}

}  // namespace

RewriteResult to_channels_last(const Graph& graph, const Node& node) {
  if (!node.op.is_layout_bound() || node.op.is_channels_last()) return kNoMatch;
  const int64_t rank = graph.type(node.input()).rank();
  const Ints permutation = rank > 2 ? moving_axis(rank, 1, rank - 1) : identity_permutation(rank);

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = patch.transpose(inputs[0], permutation);
  if (ops::is_weighted(node.op)) inputs[1] = patch.transpose(inputs[1], weight_permutation(node.op, rank));
  std::vector<std::optional<Encoding>> encodings;
  encodings.reserve(node.outputs.size());
  for (const ValueId output : node.outputs)
    encodings.push_back(AxisChange::permutation(permutation).apply(graph.type(output)).encoding);
  const std::vector<ValueId> outputs =
      patch.add_node(channels_last_form(node.op, permutation), std::move(inputs), std::move(encodings));
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.transpose(outputs[i], inverse(permutation)));
  return patch;
}

}  // namespace npuc::delegate
