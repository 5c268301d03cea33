// Every constant of a quantized op but a weight and its bias gets one scale, in the type that HTP takes there.

#include <algorithm>

#include "core/ir/ops/normalization.h"
#include "core/ir/ops/weighted.h"
#include "quant/calibrate/encode.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::calibrate {
namespace {

constexpr int kFirstArchWithWideLayerNorm = 73;

Tensor encoded(const Tensor& constant, const Encoding& encoding) {
  return Tensor::from_floats(constant.type.encoded_as(encoding), constant.to_floats());
}

// Encodes the constant exactly where possible, since an exponent or a threshold must not change at all.
Tensor on_its_own_range(const Tensor& constant, int bits, bool symmetric) {
  const Encoding encoding = encoding_for(range_of(constant), bits, symmetric);
  const std::optional<Tensor> exact = symmetric ? std::nullopt : quant::encoded_exactly(constant, encoding.dtype);
  return exact ? *exact : encoded(constant, encoding);
}

bool is_norm(const Op& op) { return op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>() || op.is<ops::LayerNorm>(); }

// Encodes a norm's scale with a step coarse enough for the bias to fit int32. The bias's step is the input's step times
// this step.
Tensor norm_scale(const Graph& graph, const Node& node, int bits, const Target& target) {
  const auto* layer_norm = node.op.get_if<ops::LayerNorm>();
  const bool symmetric =
      bits == 16 && layer_norm != nullptr && !layer_norm->rms && target.arch >= kFirstArchWithWideLayerNorm;
  const bool is_wide =
      symmetric || (bits == 16 && (layer_norm != nullptr ? layer_norm->rms : node.op.is<ops::GroupNorm>()));
  const Tensor& scale = *graph.constant(node.input(1));
  Encoding encoding = encoding_for(range_of(scale), is_wide ? 16 : 8, symmetric);
  const Tensor* bias = node.inputs.size() > 2 ? graph.constant(node.input(2)) : nullptr;
  if (bias != nullptr && graph.encoding(node.input())) {
    const Range range = range_of(*bias);
    const double least = std::max(range.below, range.above) / (graph.encoding(node.input())->scale[0] * kMostBiasSteps);
    encoding.scale[0] = std::max(encoding.scale[0], static_cast<float>(least));
  }
  return encoded(scale, encoding);
}

// Nothing if the constant stays float for now.
std::optional<Tensor> encode_constant(const Graph& graph, const Node& node, size_t slot, const Scheme& scheme,
                                      const Target& target) {
  const Tensor& constant = *graph.constant(node.input(slot));
  const std::optional<Encoding>& output = graph.encoding(node.output());
  const int bits = output ? output->bits : scheme.activation_bits;
  if (slot > 0 && ops::is_weighted(node.op)) return std::nullopt;
  if (slot > 0 && is_norm(node.op)) {
    if (slot == 1) return norm_scale(graph, node, bits, target);
    if (slot > 2) return std::nullopt;
    const std::optional<Encoding>& data = graph.encoding(node.input(0));
    const std::optional<Encoding>& scale = graph.encoding(node.input(1));
    if (!data || !scale || graph.constant(node.input(1)) == nullptr) return on_its_own_range(constant, bits, false);
    return encoded(constant, Encoding::per_tensor(DataType::kInt32, data->scale[0] * scale->scale[0], 0));
  }
  if (node.op.is<ops::MatMul>()) {
    const bool is_wide = slot == 1 && scheme.weight_bits == 16;
    return on_its_own_range(constant, is_wide ? 16 : 8, is_wide);
  }
  if (output && is_table(node, slot)) return encoded(constant, *output);
  return on_its_own_range(constant, bits, false);
}

}  // namespace

void encode_constants(Graph& graph, const Calibration& calibration, const Widths& widths) {
  for (const NodeId id : calibration.graph().sorted_nodes()) {
    const Node& node = graph.node(id);
    if (!runs_quantized(graph, node, widths)) continue;
    for (uint32_t slot = 0; slot < node.inputs.size(); ++slot) {
      const ValueId input = node.input(slot);
      if (graph.constant(input) == nullptr || graph.type(input).dtype != DataType::kFloat32) continue;
      try {
        std::optional<Tensor> result =
            encode_constant(graph, node, slot, widths.nodes[index_of(id)], calibration.options().target);
        if (result) graph.set_input({id, slot}, graph.add_constant(std::move(*result), graph.value_name(input)));
      } catch (const Error& error) {
        fail("{}: {}", describe(node), error.what());
      }
    }
  }
}

}  // namespace npuc::calibrate
