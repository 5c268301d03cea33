// HTP refuses or miscomputes a grouped transposed convolution that is 3-D or has per-channel scales. It becomes a dense
// one with a block-diagonal weight. Exact: the rest of the weight is real zeros.

#include "canonicalize/rewrites.h"
#include "canonicalize/spread_weight.h"
#include "core/ir/ops/weighted.h"

namespace npuc::canonical {

RewriteResult ungroup_deconv(const Graph& graph, const Node& node) {
  const auto* deconv = node.op.get_if<ops::ConvTranspose>();
  if (deconv == nullptr) return kNoMatch;
  const std::optional<Encoding>& weight = graph.encoding(node.input(1));
  const bool is_per_channel = weight && weight->is_per_axis() && weight->axis == 1;
  if (deconv->window.rank() < 3 && !(is_per_channel && graph.encoding(node.input()))) return kNoMatch;
  return ungroup_any_deconv(graph, node);
}

RewriteResult ungroup_any_deconv(const Graph& graph, const Node& node) {
  const auto* deconv = node.op.get_if<ops::ConvTranspose>();
  if (deconv == nullptr || deconv->groups == 1) return kNoMatch;
  TensorType type = graph.type(node.input(1));
  const bool is_per_channel = type.encoding && type.encoding->is_per_axis() && type.encoding->axis == 1;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr) return decline("the weight is not a constant");
  if (type.encoding && type.encoding->axis && !is_per_channel)
    return decline("the weight's scales are not by output channel");

  const int64_t inputs_per_group = type.shape[0] / deconv->groups;
  const int64_t outputs_per_group = type.shape[1];
  type.shape[1] *= deconv->groups;
  if (type.encoding && is_per_channel) {
    for (int64_t channel = outputs_per_group; channel < type.shape[1]; ++channel) {
      type.encoding->scale.push_back(type.encoding->scale[channel % outputs_per_group]);
      type.encoding->zero_point.push_back(type.encoding->zero_point[channel % outputs_per_group]);
    }
  }
  const auto place = [&](const Ints& position) {
    int64_t offset = position[0] * type.shape[1] + position[0] / inputs_per_group * outputs_per_group + position[1];
    for (int64_t axis = 2; axis < type.rank(); ++axis) offset = offset * type.shape[axis] + position[axis];
    return offset;
  };
  std::optional<Tensor> dense = spread_weight(*weight, type, place);
  if (!dense) return decline("the weight would grow to {}", to_string(type.shape));

  ops::ConvTranspose op = *deconv;
  op.groups = 1;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = patch.constant(std::move(*dense), graph.value_name(inputs[1]));
  return patch.rebuild(node, op, std::move(inputs))
      .say("its {} groups became one block-diagonal weight, that many times larger", deconv->groups);
}

}  // namespace npuc::canonical
