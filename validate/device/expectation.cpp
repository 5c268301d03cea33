#include "validate/device/expectation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/ir/ops/elementwise.h"
#include "delegate/delegate.h"
#include "runtime/interpreter/interpreter.h"
#include "validate/metrics.h"

namespace npuc::device {
namespace {

// Thresholds on the simulator's noise power, as multiples of the noise that rounding is expected to make.
constexpr double kSurelyRounding = 2;
constexpr double kSurelyAFault = 16;

constexpr float kFusedError = 4e-3F;

constexpr double kHarmlessShare = 1e-4;  // Noise under this share of the signal (40 dB) always passes.
// Noise over this share of the signal (under 30 dB) and over a step may hide a fault, even if it looks like rounding.
constexpr double kMaskingShare = 1e-3;

// The noise, as a share of the signal, that HTP's approximations of functions such as Sigmoid may add. They always err
// in the same direction, which random perturbation does not model. Every four ops may add kHarmlessShare, up to 25 dB
// in all. Noise below that is no proof of a fault, and shorter stretches decide.
double share_from_approximations(const Graph& stretch) {
  return std::min(kHarmlessShare * static_cast<double>(stretch.node_count()) / 4, 3e-3);
}

bool is_real(const TensorType& type) { return is_float(type.real().dtype); }

bool jumps(const Graph& graph, const Node& node) {
  using enum ops::Unary::Kind;
  using enum ops::Binary::Kind;
  if (node.inputs.empty() || !is_real(graph.type(node.input()))) return false;
  if (!is_real(graph.type(node.outputs.back()))) return true;
  if (const auto* unary = node.op.get_if<ops::Unary>())
    return (unary->kind >= kSign && unary->kind <= kRound) || unary->kind == kThresholdedRelu;
  const auto* binary = node.op.get_if<ops::Binary>();
  return binary != nullptr && (binary->kind == kMod || binary->kind == kFMod);
}

// A uniform random number from -1 to 1. It avoids the distributions of <random>, which differ between libraries.
float draw(std::mt19937& random) { return static_cast<float>(random() >> 8U) / (1U << 23U) - 1; }

// Adds noise like a device's rounding. A float moves by up to two steps of fp16. A quarter of the integers move by one
// step; and 16-bit ones by a thousandth of their size too, since HTP's tables and fp16 paths do not keep all their
// bits.
Tensor perturbed(const Tensor& tensor, float strength, float error, std::mt19937& random) {
  const std::optional<Encoding>& encoding = tensor.type.encoding;
  if (!encoding) {
    if (tensor.type.dtype != DataType::kFloat32) return tensor;
    std::vector<float> values = tensor.to_floats();
    for (float& value : values) value = value * (1 + strength * draw(random) / 1024) + strength * error * draw(random);
    return Tensor::of(tensor.type.shape, values);
  }
  Ints stored = tensor.to_integers();
  double power = 0;
  for (const int64_t value : stored) power += std::pow(static_cast<double>(value - encoding->zero_point[0]), 2);
  const double size = std::sqrt(power / static_cast<double>(std::max<size_t>(1, stored.size())));
  const double reach = strength * std::max(2.0 / 3, size / 1000);
  const int64_t least = encoding->min();
  const int64_t most = encoding->max();
  for (int64_t& value : stored) {
    if (value != least) value = std::clamp<int64_t>(value + std::lround(reach * draw(random)), least, most);
  }
  return Tensor::from_integers(tensor.type, stored);
}

Tensors run_perturbed(const Interpreter& half, const Tensors& inputs, float strength, std::mt19937& random) {
  const Graph& graph = half.graph();
  Tensors values(graph.value_count());
  std::vector<size_t> reads(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) values[index_of(graph.inputs()[i].value)] = inputs[i];
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    Tensors operands;
    for (const ValueId input : node.inputs) {
      operands.push_back(graph.constant(input) != nullptr ? *graph.constant(input) : values[index_of(input)]);
      if (++reads[index_of(input)] == graph.uses(input).size() && !graph.is_output(input)) values[index_of(input)] = {};
    }
    const Tensors results = half.run_node(id, operands);
    const bool only_moves = node.op.selects_values() && graph.encoding(node.input()) == graph.encoding(node.output());
    const float error = is_coarse_when_fused(graph, node) ? kFusedError : 0;
    for (size_t i = 0; i < results.size(); ++i)
      values[index_of(node.output(i))] = only_moves ? results[i] : perturbed(results[i], strength, error, random);
  }
  Tensors outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(values[index_of(port.value)]);
  return outputs;
}

struct Distance {
  double count = 0;
  double signal = 0;
  double noise = 0;   // For integers, the number that differ.
  double broken = 0;  // Not finite, where the exact value is.

  void add(const Tensor& exact, const Tensor& other) {
    if (!is_real(exact.type)) {
      const Ints wanted = exact.to_integers();
      const Ints found = other.to_integers();
      for (size_t i = 0; i < wanted.size(); ++i) noise += wanted[i] != found[i] ? 1 : 0;
      count += static_cast<double>(wanted.size());
      return;
    }
    const std::vector<float> wanted = exact.to_floats();
    const std::vector<float> found = other.to_floats();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!std::isfinite(wanted[i])) continue;
      count += 1;
      signal += double{wanted[i]} * wanted[i];
      if (std::isfinite(found[i])) noise += std::pow(double{wanted[i]} - found[i], 2);
      broken += std::isfinite(found[i]) ? 0 : 1;
    }
  }
};

Distance distance_of(std::span<const Tensors> exact, std::span<const Tensors> other, size_t output) {
  Distance distance;
  for (size_t sample = 0; sample < exact.size(); ++sample) distance.add(exact[sample][output], other[sample][output]);
  return distance;
}

// The least difference that the type can show, squared.
double resolution(const TensorType& type) {
  constexpr double kLeastHalf = 6e-8;
  return std::pow(type.encoding ? std::ranges::max(type.encoding->scale) / 2.0 : kLeastHalf, 2);
}

}  // namespace

bool is_coarse_when_fused(const Graph& graph, const Node& node) {
  using enum ops::Unary::Kind;
  constexpr std::array kFused = {kSigmoid, kTanh, kGelu, kGeluTanh};
  const auto* unary = node.op.get_if<ops::Unary>();
  if (unary == nullptr || std::ranges::count(kFused, unary->kind) == 0) return false;
  return node.cpu_reason.empty() && !graph.encoding(node.output()) && graph.producer(node.input()) != nullptr;
}

std::vector<Tensors> run_on_host(const Graph& graph, std::span<const Tensors> samples) {
  const LoweredGraph lowered = lower_plainly(graph);
  const Interpreter interpreter(lowered);
  std::vector<Tensors> outputs;
  for (const Tensors& inputs : samples) outputs.push_back(interpreter.run(inputs));
  return outputs;
}

Expectation::Expectation(const Graph& stretch, std::span<const Tensors> samples)
    : exact_(run_on_host(stretch, samples)),
      rounding_noise_(stretch.outputs().size()),
      approximation_share_(share_from_approximations(stretch)) {
  has_jumps_ = std::ranges::any_of(stretch.sorted_nodes(), [&](NodeId id) { return jumps(stretch, stretch.node(id)); });
  const LoweredGraph lowered = lower_plainly(stretch);
  const Interpreter half(lowered, {.precision = Precision::kFp16}, Interpreter::PrepareFor::kObserving);

  // The noise of a small output, or after a discontinuous op, varies much by chance. So such a stretch gets the worst
  // of several perturbed runs.
  constexpr int64_t kFewElements = 256;
  const bool is_small = std::ranges::any_of(
      stretch.outputs(), [&](const Port& port) { return stretch.type(port.value).elements() < kFewElements; });
  std::mt19937 random;
  for (int round = 0; round < (is_small || has_jumps_ ? 4 : 1); ++round) {
    std::vector<Tensors> moved;
    try {
      for (const Tensors& inputs : samples) moved.push_back(run_perturbed(half, inputs, has_jumps_ ? 2 : 1, random));
    } catch (const Error&) {  // The noise moved an index out of range, so this round is skipped.
      continue;
    }
    for (size_t i = 0; i < rounding_noise_.size(); ++i)
      rounding_noise_[i] = std::max(rounding_noise_[i], distance_of(exact_, moved, i).noise);
  }
}

Verdict Expectation::judge(std::span<const Tensors> outputs) const {
  using enum Verdict::Kind;
  Verdict verdict{kRight, validation::kMostDb};
  for (size_t i = 0; i < rounding_noise_.size(); ++i) {
    const TensorType& type = exact_[0][i].type;
    const Distance found = distance_of(exact_, outputs, i);
    if (found.broken > 0)
      return {kWrong, -validation::kMostDb, "the simulator gives NaN or infinity, and the host does not"};

    double expected = rounding_noise_[i];
    bool is_masked = false;
    std::string symptom;
    if (is_real(type)) {
      const double db = validation::ratio_db(found.signal, found.noise);
      verdict.sqnr_db = std::min(verdict.sqnr_db, db);
      if (found.noise <= kHarmlessShare * found.signal) continue;
      is_masked = found.noise > std::max(kMaskingShare * found.signal, 4 * found.count * resolution(type));
      expected += found.count * resolution(type);
      symptom = fmt::format("the simulator is at {:.1f} dB to the host", db);
    } else {
      if (found.noise == 0) continue;
      is_masked = expected > 0 || has_jumps_;
      symptom = fmt::format("the simulator differs from the host in {} of {} elements", found.noise, found.count);
    }

    Verdict::Kind kind = found.noise > kSurelyRounding * expected || is_masked ? kDoubtful : kRight;
    if (found.noise > std::max(kSurelyAFault * expected, approximation_share_ * found.signal)) kind = kWrong;
    if (kind > verdict.kind) verdict = {kind, verdict.sqnr_db, std::move(symptom)};
  }
  return verdict;
}

}  // namespace npuc::device
