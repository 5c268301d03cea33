#include "quant/encodings.h"

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"

namespace npuc::quant {

bool is_quantize(const Graph& graph, const Node& node) {
  return node.op.is<ops::Convert>() && !graph.encoding(node.input()) && graph.encoding(node.output());
}

bool is_dequantize(const Graph& graph, const Node& node) {
  return node.op.is<ops::Convert>() && graph.encoding(node.input()) && !graph.encoding(node.output());
}

bool is_movable(const std::optional<Encoding>& encoding) {
  return encoding && encoding->is_per_tensor() && encoding->round_trips();
}

size_t selected_inputs(const Node& node) { return node.op.all_inputs_alike() ? node.inputs.size() : 1; }

bool only_moves_stored_values(const Op& op) {
  if (const auto* pad = op.get_if<ops::Pad>()) return pad->mode != ops::Pad::Mode::kConstant;
  const auto* resize = op.get_if<ops::Resize>();
  if (resize != nullptr && resize->coordinates == ops::Resize::Coordinates::kTfCropAndResize) return false;
  return op.selects_values() && !op.is<ops::Trilu>();
}

bool is_parameter(const Node& node, size_t slot) {
  const Op& op = node.op;
  return slot > 0 &&
         (ops::is_weighted(op) || op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>() || op.is<ops::LayerNorm>());
}

std::optional<Encoding> fixed_output_encoding(const Op& op, DataType dtype) {
  using Kind = ops::Unary::Kind;
  const bool is_wide = dtype == DataType::kUInt16;
  if (!is_wide && dtype != DataType::kUInt8) return std::nullopt;
  const auto* unary = op.get_if<ops::Unary>();
  const auto* softmax = op.get_if<ops::Softmax>();
  if ((softmax != nullptr && !softmax->log) || (unary != nullptr && unary->kind == Kind::kHardSigmoid)) {
    return Encoding::per_tensor(dtype, is_wide ? 1.0F / 65535 : 1.0F / 255, 0);
  }
  if (unary == nullptr || !is_wide) return std::nullopt;
  if (unary->kind == Kind::kSigmoid) return Encoding::per_tensor(dtype, 1.0F / 65536, 0);
  if (unary->kind == Kind::kTanh) return Encoding::per_tensor(dtype, 1.0F / 32768, 32768);
  return std::nullopt;
}

std::optional<Encoding> bias_encoding(const Op& op, const TensorType& data, const TensorType& weight) {
  if (!data.encoding || !data.encoding->is_per_tensor() || !weight.encoding) return std::nullopt;
  const float data_scale = data.encoding->scale[0];
  const Encoding& encoding = *weight.encoding;
  if (encoding.is_per_tensor()) return Encoding::per_tensor(DataType::kInt32, data_scale * encoding.scale[0], 0);

  const int64_t output_axis = ops::weight_axes(op, weight.rank()).output;
  const bool by_channel = encoding.expansion ? encoding.expansion->channel_axis == output_axis
                                             : encoding.is_per_axis() && encoding.axis == output_axis;
  if (!by_channel) return std::nullopt;
  const std::vector<float>& channel_scale = encoding.expansion ? encoding.expansion->channel_scale : encoding.scale;
  std::vector<float> scale(channel_scale.size() * (op.is<ops::ConvTranspose>() ? ops::groups_of(op) : 1));
  for (size_t channel = 0; channel < scale.size(); ++channel)
    scale[channel] = data_scale * channel_scale[channel % channel_scale.size()];
  return Encoding::per_axis(DataType::kInt32, std::move(scale), 0);
}

Patch as_float_island(const Graph& graph, const Node& node) {
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) input = patch.convert(input, std::nullopt);
  const std::vector<ValueId> outputs = patch.add_node(node.op, std::move(inputs), {});
  for (size_t i = 0; i < outputs.size(); ++i)
    patch.replace(node.output(i), patch.convert(outputs[i], graph.encoding(node.output(i))));
  return patch;
}

}  // namespace npuc::quant
