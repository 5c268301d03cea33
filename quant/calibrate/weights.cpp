#include "quant/calibrate/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/ir/ops/weighted.h"
#include "core/rewrite/tensor_views.h"
#include "core/support/interruption.h"

namespace npuc::calibrate {
namespace {

constexpr int kMostMultiplier = 16;  // A 4-bit weight times its block's multiplier fits 8 bits.

// The lowest stored weight: -max for symmetry, except at 4 bits, which have too few values to give up -8.
float least_of(const Encoding& encoding) {
  return static_cast<float>(encoding.bits == 4 ? encoding.min() : -encoding.max());
}

// The factor in [first, last] for which the scale unit * factor gives the least squared error.
int best_factor(std::span<const float> weights, const Encoding& encoding, float unit, int first, int last) {
  const float least = least_of(encoding);
  const auto most = static_cast<float>(encoding.max());
  int best = last;
  double best_error = std::numeric_limits<double>::infinity();
  for (int factor = last; factor >= first; --factor) {
    const float scale = unit * static_cast<float>(factor);
    double error = 0;
    for (const float weight : weights) {
      const double difference = weight - scale * std::clamp(std::nearbyint(weight / scale), least, most);
      error += difference * difference;
    }
    if (error < best_error) std::tie(best, best_error) = std::pair(factor, error);
  }
  return best;
}

// At four bits it pays to clip the largest weights for a finer step.
void shrink_scales(Encoding& encoding, const Tensor& weight, const std::vector<float>& least_scale) {
  constexpr int kParts = 20;
  const Tensor by_channel = transposed(weight, moving_axis(weight.type.rank(), *encoding.axis, 0));
  const std::span<const float> values = by_channel.values<float>();
  const size_t length = values.size() / least_scale.size();
  for (size_t channel = 0; channel < least_scale.size(); ++channel) {
    const float unit = encoding.scale[channel] / kParts;
    const int factor = best_factor(values.subspan(channel * length, length), encoding, unit, kParts / 2, kParts);
    encoding.scale[channel] = std::max(unit * static_cast<float>(factor), least_scale[channel]);
  }
}

// Turns a per-channel encoding into LPBQ blocks. The weight must be a matrix or a 1 x 1 kernel.
Encoding in_blocks(Encoding encoding, const Tensor& weight, int64_t block_size, const std::vector<float>& least_scale) {
  BlockExpansion expansion{.channel_axis = 0};
  for (size_t channel = 0; channel < least_scale.size(); ++channel) {
    expansion.channel_scale.push_back(std::max(encoding.scale[channel] / kMostMultiplier, least_scale[channel]));
  }
  const std::span<const float> values = weight.values<float>();
  encoding.scale.clear();
  for (int64_t first = 0; first < std::ssize(values); first += block_size) {
    const float unit = expansion.channel_scale[first / weight.type.shape[1]];
    expansion.multiplier.push_back(best_factor(values.subspan(first, block_size), encoding, unit, 1, kMostMultiplier));
    encoding.scale.push_back(unit * static_cast<float>(expansion.multiplier.back()));
  }
  encoding.axis = 1;
  encoding.block_size = block_size;
  encoding.zero_point.assign(encoding.scale.size(), 0);
  encoding.expansion = std::move(expansion);
  return encoding;
}

void add_mean_errors(const std::vector<double>& mean, const std::vector<double>& errors, int64_t phases,
                     std::span<double> sums) {
  for (size_t column = 0; column < mean.size(); ++column) {
    const double share = mean[column] / static_cast<double>(phases);
    for (size_t output = 0; output < sums.size(); ++output)
      sums[output] += share * errors[column * sums.size() + output];
  }
}

int64_t output_channels(const Product& product) {
  const Shape& shape = product.weight().type.shape;
  return product.op().is<ops::ConvTranspose>() ? shape[1] * ops::groups_of(product.op()) : shape[0];
}

}  // namespace

std::vector<float> channel_peaks(const Product& product) {
  const Shape& shape = product.weight().type.shape;
  const std::span<const float> values = product.weight().values<float>();
  const bool is_deconv = product.op().is<ops::ConvTranspose>();
  const int64_t run = strides_of(shape)[is_deconv ? 1 : 0];
  const int64_t runs_per_group = shape[0] / ops::groups_of(product.op()) * shape[1];
  std::vector<float> peaks(output_channels(product));
  for (int64_t index = 0; index * run < std::ssize(values); ++index) {
    float& peak = peaks[is_deconv ? index / runs_per_group * shape[1] + index % shape[1] : index];
    for (const float value : values.subspan(index * run, run)) {
      require(std::isfinite(value), "its weight holds {}", value);
      peak = std::max(peak, std::abs(value));
    }
  }
  return peaks;
}

Encoding choose_weight_encoding(const Product& product, const WeightFormat& format,
                                const std::vector<float>& least_scale) {
  const Tensor& weight = product.weight();
  Encoding encoding = Encoding::per_axis(format.bits == 16 ? DataType::kInt16 : DataType::kInt8, channel_peaks(product),
                                         ops::weight_axes(product.op(), weight.type.rank()).output);
  encoding.bits = format.bits;
  for (size_t channel = 0; channel < least_scale.size(); ++channel) {
    encoding.scale[channel] =
        std::max(encoding.scale[channel] / static_cast<float>(encoding.max()), least_scale[channel]);
  }
  if (product.op().is<ops::ConvTranspose>() && ops::groups_of(product.op()) > 1) {
    // HTP allows a grouped ConvTranspose only one scale, and this one was too large to ungroup.
    encoding.scale = {*std::max_element(encoding.scale.begin(), encoding.scale.end())};
    encoding.zero_point = {0};
    encoding.axis.reset();
    return encoding;
  }
  if (format.block_size > 0) return in_blocks(encoding, weight, format.block_size, least_scale);
  if (format.bits == 4) shrink_scales(encoding, weight, least_scale);
  return encoding;
}

RoundedWeight round_weight(const Product& product, const Encoding& encoding, bool corrects_bias) {
  const TensorType type = product.weight().type.encoded_as(encoding);
  const std::span<const float> values = product.weight().values<float>();
  const float least = least_of(encoding);
  const auto most = static_cast<float>(encoding.max());
  std::vector<float> steps(values.size());
  Ints stored(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    steps[i] = encoding.scale[encoding.scale_index(type.shape, i)];
    stored[i] = static_cast<int64_t>(std::clamp(std::nearbyint(values[i] / steps[i]), least, most));
  }

  std::map<NodeId, std::vector<double>> mean_errors;
  for (const Product::Block& block : product.blocks()) {
    const Moments& inputs = block.moments;
    check_interruption();
    if (inputs.count == 0) continue;
    Ints offsets;
    const int64_t output_stride = product.weight_offset(block, 1, 0) - product.weight_offset(block, 0, 0);
    for (int64_t column = 0; column < std::ssize(inputs.mean); ++column) {
      const int64_t first = product.weight_offset(block, 0, column);
      for (int64_t output = 0; output < block.outputs; ++output) offsets.push_back(first + output * output_stride);
    }
    if (!inputs.scatter.empty()) {
      RoundingProblem problem{.outputs = block.outputs,
                              .least = least,
                              .most = most,
                              .bias_takes_the_mean = corrects_bias && product.phase_count() == 1};
      for (const int64_t offset : offsets) {
        problem.weights.push_back(values[offset]);
        problem.steps.push_back(steps[offset]);
      }
      const std::vector<float> multiples = round_with_feedback(problem, inputs);
      for (size_t i = 0; i < offsets.size(); ++i) stored[offsets[i]] = static_cast<int64_t>(multiples[i]);
    }
    if (!corrects_bias) continue;
    std::vector<double> errors;
    for (const int64_t offset : offsets)
      errors.push_back(values[offset] - static_cast<double>(stored[offset]) * steps[offset]);
    for (const NodeId node : product.nodes()) {
      mean_errors[node].resize(output_channels(product));
      add_mean_errors(product.mean_for(node, block), errors, product.phase_count(),
                      std::span(mean_errors[node]).subspan(block.first_output, block.outputs));
    }
  }
  return {Tensor::from_integers(type, stored), std::move(mean_errors)};
}

}  // namespace npuc::calibrate
