// A float constant would make an otherwise quantized op run in float. If all its values are small multiples of one
// step, as a scalar or a mask of 0 and 1 is, it gets an encoding that holds them exactly. Nothing is ever rounded.

#include <algorithm>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {

std::optional<Tensor> encoded_exactly(const Tensor& constant, DataType dtype) {
  const std::vector<float> values = constant.to_floats();
  float least = 0;
  float smallest_step = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) return std::nullopt;
    least = std::min(least, value);
    if (value != 0 && (smallest_step == 0 || std::abs(value) < smallest_step)) smallest_step = std::abs(value);
  }
  for (const float step : {smallest_step, 1.0F}) {
    Encoding encoding = Encoding::per_tensor(dtype, step, 0);
    if (!encoding.round_trips() || -least / step > static_cast<float>(encoding.max() - encoding.min())) continue;
    encoding.zero_point[0] = static_cast<int32_t>(encoding.min() + std::lround(-least / step));
    Tensor result = Tensor::from_floats(constant.type.encoded_as(encoding), values);
    if (result.to_floats() == values) return result;
  }
  return std::nullopt;
}

RewriteResult encode_exact_constants(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Convert>() || ops::is_weighted(node.op)) return kNoMatch;
  std::optional<DataType> dtype;
  for (const std::vector<ValueId>* values : {&node.outputs, &node.inputs}) {
    for (const ValueId value : *values) {
      if (graph.constant(value) != nullptr) continue;
      if (graph.type(value).dtype == DataType::kFloat32) return kNoMatch;
      if (graph.encoding(value)) dtype = graph.type(value).dtype;
    }
  }
  if (!dtype || size_of(*dtype) > 2) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size() && !(is_parameter(node, slot) && slot > 1); ++slot) {
    const Tensor* constant = graph.constant(inputs[slot]);
    if (constant == nullptr || constant->type.dtype != DataType::kFloat32) continue;
    std::optional<Tensor> encoded = encoded_exactly(*constant, *dtype);
    if (!encoded) return kNoMatch;
    inputs[slot] = patch.constant(std::move(*encoded), graph.value_name(inputs[slot]));
  }
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, std::move(inputs));
}

}  // namespace npuc::quant
