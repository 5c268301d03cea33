// Nodes that share a weight in one format share its integers. Each keeps a bias of its own, since that is held at its
// own input's scale.

#include <algorithm>
#include <cmath>

#include "core/ir/ops/weighted.h"
#include "quant/calibrate/encode.h"
#include "validate/parallel.h"

namespace npuc::calibrate {
namespace {

constexpr float kFinestWeightStep = 1e-17F;

struct Job {
  std::vector<NodeId> nodes;
  const RoundedWeight* result = nullptr;
};

// The scheme's weight format, or the nearest that HTP supports for this op.
WeightFormat format_for(const Product& product, const Scheme& scheme, int64_t block_size) {
  const Shape& shape = product.weight().type.shape;
  if (shape.size() == 5) return {8};
  const bool is_matrix = !product.op().is<ops::ConvTranspose>() && element_count(shape) == shape[0] * shape[1];
  const bool has_several = element_count(shape) > block_size;  // ONNX reads a lone scale as per tensor.
  const bool takes_blocks = is_matrix && has_several && shape[1] % block_size == 0 && scheme.activation_bits == 16;
  return {std::min(scheme.weight_bits, scheme.activation_bits), scheme.blockwise && takes_blocks ? block_size : 0};
}

std::vector<float> bias_of(const Graph& graph, const Node& node) {
  const Tensor* bias = node.inputs.size() > 2 ? graph.constant(node.input(2)) : nullptr;
  return bias != nullptr ? bias->to_floats() : std::vector<float>();
}

// Every reader's bias must fit int32. A filter of zeros gives only its bias, so its scale is chosen to hold that well.
std::vector<float> least_scales(const Graph& graph, const Product& product, const std::vector<NodeId>& nodes) {
  constexpr double kBiasStepsPerOutputStep = 1 << 12;
  const std::vector<float> peaks = channel_peaks(product);
  std::vector<float> least(peaks.size(), kFinestWeightStep);
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const std::optional<Encoding>& input = graph.encoding(node.input());
    const std::optional<Encoding>& output = graph.encoding(node.output());
    if (!input || !output) continue;
    const std::vector<float> bias = bias_of(graph, node);
    for (size_t channel = 0; channel < least.size(); ++channel) {
      double bias_step = bias.empty() ? 0 : std::abs(bias[channel]) / kMostBiasSteps;
      if (peaks[channel] == 0) bias_step = std::max(bias_step, output->scale[0] / kBiasStepsPerOutputStep);
      least[channel] = std::max(least[channel], static_cast<float>(bias_step / input->scale[0]));
    }
  }
  return least;
}

void correct_bias(Graph& graph, const Node& node, const std::vector<double>& mean_error) {
  std::vector<float> bias = bias_of(graph, node);
  if (bias.empty() || graph.encoding(node.input(2))) return;
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    const float corrected = bias[channel] + static_cast<float>(mean_error[channel]);
    if (std::isfinite(corrected)) bias[channel] = corrected;
  }
  graph.set_input({node.id, 2},
                  graph.add_constant(Tensor::of(graph.shape(node.input(2)), bias), graph.value_name(node.input(2))));
}

}  // namespace

void encode_weights(Graph& graph, Calibration& calibration, const Widths& widths) {
  const Products& products = calibration.products();
  std::vector<std::map<WeightFormat, Job>> jobs(products.size());
  validation::for_each_index(products.size(), calibration.threads(), [&](size_t index) {
    const Product& product = products[index];
    for (const NodeId id : product.nodes()) {
      if (!runs_quantized(graph, graph.node(id), widths)) continue;
      jobs[index][format_for(product, widths.nodes[index_of(id)], calibration.options().block_size)].nodes.push_back(
          id);
    }
    try {
      for (auto& [format, job] : jobs[index])
        job.result = &calibration.weight(index, format, least_scales(graph, product, job.nodes));
    } catch (const Error& error) {
      fail("{}: {}", describe(graph.node(product.nodes()[0])), error.what());
    }
  });
  for (const std::map<WeightFormat, Job>& formats : jobs) {
    for (const auto& [format, job] : formats) {
      const ValueId weight =
          graph.add_constant(job.result->weight, graph.value_name(graph.node(job.nodes[0]).input(1)));
      for (const NodeId id : job.nodes) {
        graph.set_input({id, 1}, weight);
        // Every shape gets the same bias.
        const NodeId twin = calibration.graph().producer(calibration.twin_of(graph.node(id).output()))->id;
        const auto error = job.result->mean_errors.find(job.result->mean_errors.contains(twin) ? twin : id);
        if (error != job.result->mean_errors.end()) correct_bias(graph, graph.node(id), error->second);
      }
    }
  }
}

}  // namespace npuc::calibrate
