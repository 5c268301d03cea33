// A chain of elementwise ops on one tensor becomes Gelu, HardSwish, Softplus, Sigmoid or Tanh if that is what it
// computes, however it is spelled:
//   x * (1 + Erf(x / sqrt 2)) * 0.5      x * Clip(x + 3, 0, 6) / 6      Log(1 + Exp(x))
// The chain is run on a few hundred numbers and compared with each function. Exact up to rounding. Left unfused, a cube
// or an exponential swamps an integer range, and Erf runs on the CPU.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/support/half.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::canonical {
namespace {

using Unary = ops::Unary::Kind;
using Chain = std::vector<const Node*>;  // Each node comes after those that it reads.

constexpr size_t kLongestChain = 16;
constexpr std::array kFunctions = {Unary::kGelu,     Unary::kGeluTanh, Unary::kHardSwish,
                                   Unary::kSoftplus, Unary::kSigmoid,  Unary::kTanh};

bool is_link(const Op& op) {
  return op.is<ops::Unary>() || op.is<ops::Binary>() || op.is<ops::Clamp>() || op.is<ops::Select>();
}

const Node* link_behind(const Graph& graph, ValueId value) {
  const Node* node = graph.type(value).dtype == DataType::kBool ? graph.producer(value) : float_producer(graph, value);
  return node != nullptr && is_link(node->op) ? node : nullptr;
}

// Adds the node and those that it depends on to the chain. False if it depends on anything but the root and scalars.
bool collect(const Graph& graph, const Node& node, ValueId root, size_t depth, Chain& chain) {
  if (std::ranges::find(chain, &node) != chain.end()) return true;
  if (depth + chain.size() >= kLongestChain) return false;
  for (const ValueId input : node.inputs) {
    if (input == root || (graph.type(input).real().dtype == DataType::kFloat32 && scalar(graph, input))) continue;
    const Node* earlier = link_behind(graph, input);
    if (earlier == nullptr || !collect(graph, *earlier, root, depth + 1, chain)) return false;
  }
  chain.push_back(&node);
  return true;
}

std::vector<float> constants_of(const Graph& graph, const Chain& chain) {
  std::vector<float> constants;
  for (const Node* node : chain) {
    for (const ValueId input : node->inputs) {
      if (const std::optional<float> constant = scalar(graph, input)) constants.push_back(*constant);
    }
    if (const auto* unary = node->op.get_if<ops::Unary>()) constants.push_back(unary->alpha);
  }
  return constants;
}

// The points to compare at: dense where the functions bend, far out to catch a bound that the chain may add, and at the
// given constants, which the chain may test for.
Tensor test_points(std::vector<float> points) {
  std::erase_if(points, [](float point) { return !std::isfinite(point); });
  for (int i = -80; i <= 80; ++i) points.push_back(static_cast<float>(i) / 10);
  for (int exponent = -12; exponent <= 40; ++exponent) {
    for (const float sign : {-1.0F, 1.0F}) points.push_back(sign * std::ldexp(1.3F, exponent));
  }
  return Tensor::of({std::ssize(points)}, points);
}

Tensor applied(const Op& op, const std::vector<Tensor>& inputs) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type);
  return kernels::evaluate(op, inputs, op.infer(types))[0];
}

std::vector<float> results_of(const Graph& graph, const Chain& chain, ValueId root, const Tensor& points) {
  std::map<ValueId, Tensor> known = {{root, points}};
  for (const Node* node : chain) {
    std::vector<Tensor> inputs;
    for (const ValueId input : node->inputs) {
      const std::optional<float> constant = scalar(graph, input);
      inputs.push_back(constant ? Tensor::of({}, std::vector{*constant}) : known.at(input));
    }
    known[node->output()] = applied(node->op, inputs);
  }
  return known.at(chain.back()->output()).to_floats();
}

float largest_error(const std::vector<float>& found, Unary function, const Tensor& points) {
  constexpr float kExpMayOverflowPast = 40;
  const std::vector<float> wanted = applied(ops::Unary{function}, {points}).to_floats();
  float largest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::isfinite(found[i])) {
      largest = std::max(largest, std::abs(found[i] - wanted[i]) / std::max(1.0F, std::abs(wanted[i])));
    } else if (std::abs(points.values<float>()[i]) < kExpMayOverflowPast) {
      return ops::Bounds::kInfinity;
    }
  }
  return largest;
}

std::optional<Unary> function_of(const Graph& graph, const Chain& chain, ValueId root) {
  const std::vector<float> constants = constants_of(graph, chain);
  // A model that was saved in float16 has its constants only to three digits.
  const bool is_coarse = std::ranges::all_of(constants, [](float each) { return each == round_to_half(each); });
  const Tensor points = test_points(constants);
  const std::vector<float> found = results_of(graph, chain, root, points);
  std::optional<Unary> best;
  float least_error = is_coarse ? 3e-4F : 1e-5F;
  for (const Unary function : kFunctions) {
    const float error = largest_error(found, function, points);
    if (error >= least_error) continue;
    best = function;
    least_error = error;
  }
  return best;
}

}  // namespace

RewriteResult fuse_activation(const Graph& graph, const Node& node) {
  if (!is_link(node.op)) return kNoMatch;
  const TensorType result = graph.type(node.output()).real();
  if (result.dtype != DataType::kFloat32) return kNoMatch;
  // Every path back from the node passes the chain's root, so following one path finds every candidate for it.
  const Node* step = &node;
  for (size_t depth = 0; step != nullptr && depth < kLongestChain; ++depth) {
    const auto root = std::ranges::find_if(step->inputs, [&](ValueId input) { return !graph.constant(input); });
    if (root == step->inputs.end()) break;
    step = link_behind(graph, *root);
    Chain chain;
    if (graph.type(*root).real() != result || !collect(graph, node, *root, 0, chain) || chain.size() < 2) continue;
    const std::optional<Unary> function = function_of(graph, chain, *root);
    if (!function) continue;
    Patch patch(graph, node);
    for (auto link = chain.rbegin(); link != chain.rend(); ++link) patch.credit(**link);
    return patch.rebuild(node, ops::Unary{*function}, {*root}).say("fused {} from its parts", name_of(*function));
  }
  return kNoMatch;
}

}  // namespace npuc::canonical
