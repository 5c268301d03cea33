// SmoothQuant. A few large channels take the whole range of a tensor that only linear layers read, so the op that
// writes them divides them by s, and the readers' weights take s instead:
//   Linear(LayerNorm(x, g, b), W)   becomes   Linear(LayerNorm(x, g / s, b / s), W * s)
// The writer may also be a linear layer, with a Relu or behind a gate. Exact up to rounding. What the activations gain
// the weights lose, so s is chosen by an estimate of both errors.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "canonicalize/matching.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "quant/calibrate/preparation.h"
#include "quant/calibrate/quantizer.h"
#include "quant/calibrate/statistics.h"

namespace npuc::calibrate {
namespace {

constexpr int64_t kFewestChannels = 16;
constexpr float kOutlierOverMedian = 2;
constexpr double kLeastGain = 2;  // In noise power.

using Factors = std::vector<float>;

struct Channel {
  float below = 0;
  float above = 0;
  double power = 0;
};

struct Site {
  std::vector<NodeId> way;  // The writer, and then the nodes that pass its channels on.
  std::vector<NodeId> readers;
  std::vector<Channel> channels;
  int64_t rows = 0;
};

bool has_constant_parameters(const Graph& graph, const Node& node, int64_t channels) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId input) {
    const Tensor* constant = graph.constant(input);
    if (constant == nullptr || constant->type.dtype != DataType::kFloat32) return false;
    const Shape& shape = constant->type.shape;
    return !node.op.is<ops::LayerNorm>() || (constant->type.elements() == channels && shape.back() == channels);
  });
}

// A weight that others read too would have to be copied.
bool is_linear(const Graph& graph, const Node& node) {
  return node.op.is<ops::FullyConnected>() && has_constant_parameters(graph, node, 0) &&
         graph.sole_reader(node.input(1)) != nullptr;
}

bool can_scale_its_channels(const Graph& graph, const Node& node) {
  const Shape& shape = graph.shape(node.output());
  if (shape.empty() || shape.back() < kFewestChannels || element_count(shape) == 0) return false;
  if (node.op.is<ops::LayerNorm>()) return has_constant_parameters(graph, node, shape.back());
  if (!is_linear(graph, node)) return false;
  const ops::Bounds bounds = ops::fused_clamp(node.op);
  return std::isinf(bounds.max) && (std::isinf(bounds.min) || bounds.min == 0);
}

// False unless the value reaches only linear layers.
bool collect_readers(const Graph& graph, ValueId value, Site& site) {
  return !graph.is_output(value) && std::ranges::all_of(graph.uses(value), [&](Use use) {
    const Node& reader = graph.node(use.node);
    if (use.slot == 0 && is_linear(graph, reader)) {
      site.readers.push_back(reader.id);
      return true;
    }
    const Shape& shape = graph.shape(reader.output());
    const bool is_gate = canonical::is_binary(reader, ops::Binary::Kind::kMul) && site.readers.empty() &&
                         graph.sole_reader(value) != nullptr && shape == graph.shape(value);
    const bool keeps_channels = !shape.empty() && shape.back() == graph.shape(value).back();
    if (!is_gate && !(reader.op.is<ops::Reshape>() && keeps_channels)) return false;
    site.way.push_back(reader.id);
    return collect_readers(graph, reader.output(), site);
  });
}

// What the readers get, give or take a Reshape. Nothing if they do not all get the same.
std::optional<ValueId> value_read(const Graph& graph, const Site& site) {
  const ValueId value = behind_views(graph, graph.node(site.readers[0]).input());
  const auto reads_it = [&](NodeId id) { return behind_views(graph, graph.node(id).input()) == value; };
  return std::ranges::all_of(site.readers, reads_it) ? std::optional(value) : std::nullopt;
}

std::map<ValueId, Site> find_sites(const Graph& graph) {
  std::map<ValueId, Site> sites;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    Site site{{id}};
    if (!can_scale_its_channels(graph, node) || !collect_readers(graph, node.output(), site) || site.readers.empty())
      continue;
    site.channels.resize(graph.shape(node.output()).back());
    if (const std::optional<ValueId> value = value_read(graph, site)) sites.emplace(*value, std::move(site));
  }
  return sites;
}

void add(Channel& sum, const Channel& more) {
  sum = {std::max(sum.below, more.below), std::max(sum.above, more.above), sum.power + more.power};
}

// Measures each channel at the first reader's input, since the writer's result may be held transposed.
void measure(const Graph& graph, const Samples& samples, std::map<ValueId, Site>& sites) {
  std::map<NodeId, Site*> by_reader;
  for (auto& [value, site] : sites) by_reader.emplace(site.readers[0], &site);
  Runner runner(graph, samples, Runner::Use::kWatching);
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    if (samples.is_held_out(sample)) {
      if (!samples.state.empty()) runner.run(sample);
      return {};
    }
    std::map<NodeId, Site> seen;
    runner.run(sample, {{}, [&](NodeId node, const Tensor& tensor) {
                          if (!by_reader.contains(node)) return;
                          const std::span<const float> values = tensor.values<float>();
                          std::vector<Channel>& channels = seen[node].channels;
                          channels.resize(tensor.type.shape.back());
                          for (size_t row = 0; row < values.size(); row += channels.size(), ++seen[node].rows) {
                            for (size_t i = 0; i < channels.size(); ++i) {
                              const float x = values[row + i];
                              add(channels[i], {-x, x, double{x} * x});
                            }
                          }
                        }});
    return [&by_reader, seen = std::move(seen)] {
      for (const auto& [node, more] : seen) {
        Site& site = *by_reader.at(node);
        site.rows += more.rows;
        for (size_t i = 0; i < site.channels.size(); ++i) add(site.channels[i], more.channels[i]);
      }
    };
  });
}

// Estimates the noise in the readers' results from rounding the tensor, their weights and a norm's scale, up to a
// constant factor.
double noise_with(const Graph& graph, const Site& site, const Factors& factors, const Scheme& scheme) {
  const size_t count = factors.size();
  std::vector<double> gains(count);
  double weight_steps = 0;
  for (const NodeId id : site.readers) {
    const std::span<const float> weight = graph.constant(graph.node(id).input(1))->values<float>();
    for (size_t row = 0; row < weight.size(); row += count) {
      float peak = 0;
      for (size_t i = 0; i < count; ++i) {
        const float scaled = weight[row + i] * factors[i];
        gains[i] += squared(scaled);
        peak = std::max(peak, std::abs(scaled));
      }
      weight_steps += squared(std::ldexp(peak, 1 - scheme.weight_bits));
    }
  }

  const Node& writer = graph.node(site.way[0]);
  const std::vector<float> scale =
      writer.op.is<ops::LayerNorm>() ? graph.constant(writer.input(1))->to_floats() : std::vector<float>();
  Channel whole;
  Channel scales;
  double gain = 0;
  double gain_of_scales = 0;
  for (size_t i = 0; i < count; ++i) {
    const Channel& channel = site.channels[i];
    const double power = channel.power / static_cast<double>(site.rows);
    add(whole, {channel.below / factors[i], channel.above / factors[i], power / squared(factors[i])});
    gain += gains[i];
    if (scale.empty() || scale[i] == 0) continue;
    add(scales, {-scale[i] / factors[i], scale[i] / factors[i]});
    gain_of_scales += gains[i] * std::min(power / squared(scale[i]), static_cast<double>(count));
  }
  const auto step = [&](const Channel& range) {
    return std::ldexp(range.below + range.above, -scheme.activation_bits);
  };
  return squared(step(whole)) * gain + squared(step(scales)) * gain_of_scales + weight_steps * whole.power;
}

// The SmoothQuant factors with the least noise, or nothing if none reduce it by kLeastGain.
std::optional<Factors> best_factors(const Graph& graph, const Site& site, const Scheme& scheme) {
  std::vector<float> peaks;
  for (const Channel& channel : site.channels) peaks.push_back(std::max(channel.below, channel.above));
  std::vector<float> sorted = peaks;
  std::ranges::sort(sorted);
  const float limit = kOutlierOverMedian * sorted[sorted.size() / 2];
  if (limit == 0 || sorted.back() <= limit || !std::isfinite(sorted.back())) return std::nullopt;

  std::optional<Factors> best;
  double least = noise_with(graph, site, Factors(peaks.size(), 1), scheme) / kLeastGain;
  for (const float strength : {0.25F, 0.5F, 0.75F, 1.0F}) {
    Factors factors;
    for (const float peak : peaks) factors.push_back(std::pow(std::max(1.0F, peak / limit), strength));
    const double noise = noise_with(graph, site, factors, scheme);
    if (!(noise < least)) continue;
    least = noise;
    best = std::move(factors);
  }
  return best;
}

// Each factor is for `run` elements in a row, and they repeat.
void scale_constant(Graph& graph, Use use, const Factors& factors, size_t run) {
  const ValueId constant = graph.node(use.node).input(use.slot);
  std::vector<float> values = graph.constant(constant)->to_floats();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= factors[i / run % factors.size()];
  graph.set_input(use, graph.add_constant(Tensor::of(graph.shape(constant), values), graph.value_name(constant)));
  graph.remove_if_dead(constant);
}

void scale_parameters(Graph& graph, const Site& site, Factors factors) {
  for (const NodeId id : site.readers) scale_constant(graph, {id, 1}, factors, 1);
  for (float& factor : factors) factor = 1 / factor;
  const Node& writer = graph.node(site.way[0]);
  for (uint32_t slot = 1; slot < writer.inputs.size(); ++slot)
    scale_constant(graph, {writer.id, slot}, factors, graph.type(writer.input(slot)).elements() / factors.size());
}

}  // namespace

bool smooth_outliers(Graph& graph, Report& report, const Preparation& preparation) {
  // Skipped with several shapes, since each would get its own factors, and so its own weights.
  if (preparation.samples == nullptr || preparation.options->encodings || !preparation.is_only_shape) return false;
  std::map<ValueId, Site> sites = find_sites(graph);
  if (sites.empty()) return false;
  measure(graph, *preparation.samples, sites);

  std::vector<NodeId> rescaled;
  for (const auto& [value, site] : sites) {
    const std::optional<Factors> factors =
        site.rows > 0 ? best_factors(graph, site, preparation.options->scheme) : std::nullopt;
    if (!factors) continue;
    scale_parameters(graph, site, *factors);
    rescaled.insert(rescaled.end(), site.way.begin(), site.way.end());
    report.push_back({Remark::Kind::kRewrite, "smooth-outliers", graph.node(site.way[0]).sources,
                      "the scale of a few large channels moved into the weights that read them"});
  }
  // These no longer hold the user's tensors, so they get new values, without those names.
  for (const NodeId id : rescaled) {
    const Node& node = graph.node(id);
    graph.replace_uses(node.output(), graph.add(node.op, node.inputs, node.sources));
  }
  graph.compact();
  return !rescaled.empty();
}

}  // namespace npuc::calibrate
