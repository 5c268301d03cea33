// Fuses the separate ops of a LayerNorm or an RMSNorm into one, and then the scale and the bias that follow:
//   d / Sqrt(ReduceMean(d * d) + epsilon)      where d is x - ReduceMean(x), or for RMSNorm x itself
// Any spelling with the same algebra will do: sums for means, Flax's E[x^2] - E[x]^2, or Keras's x * s + (b - m * s).
// Exact up to rounding. Left unfused, the squares overflow fp16 and swamp an 8-bit range.

#include <algorithm>
#include <cmath>

#include "canonicalize/fuse_row_algebra.h"
#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"

namespace npuc::canonical {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

// A value that is 1 / Sqrt(radicand), perhaps times a constant.
struct InverseRoot {
  ValueId radicand;
  std::optional<ValueId> gain;
  std::vector<const Node*> nodes;
};

// Matches `value` to this power as an InverseRoot, however the root and the inverse are written.
std::optional<InverseRoot> as_inverse_root(const Graph& graph, ValueId value, float power) {
  constexpr size_t kMostOps = 8;
  InverseRoot root{value};
  while (power != -0.5F) {
    const Node* node = float_producer(graph, root.radicand);
    if (node == nullptr || root.nodes.size() == kMostOps) return std::nullopt;
    const std::optional<WithConstant> operands =
        node->op.is<ops::Binary>() ? split_constant(graph, *node) : std::nullopt;
    const std::optional<float> constant = operands ? scalar(graph, operands->constant) : std::nullopt;
    if (is_unary(*node, Unary::kSqrt)) {
      power /= 2;
    } else if (is_binary(*node, Binary::kPow) && constant && !operands->constant_first) {
      power *= *constant;
    } else if (is_unary(*node, Unary::kReciprocal) ||
               (is_binary(*node, Binary::kDiv) && constant == 1.0F && operands->constant_first)) {
      power = -power;
    } else if (is_binary(*node, Binary::kMul) && operands && root.nodes.empty() && power == 1) {
      root.gain = operands->constant;
    } else if (!node->op.is<ops::Expand>() && !node->op.is<ops::Reshape>()) {
      return std::nullopt;
    }
    root.nodes.push_back(node);
    root.radicand = operands ? operands->variable : node->input();
  }
  return root;
}

const Node* reduction_behind(const Graph& graph, ValueId value, int depth = 0) {
  constexpr int kDeepest = 8;
  const Node* node = depth < kDeepest ? float_producer(graph, value) : nullptr;
  if (node == nullptr || node->op.is<ops::Reduce>()) return node;
  for (const ValueId input : node->inputs) {
    if (const Node* found = reduction_behind(graph, input, depth + 1)) return found;
  }
  return nullptr;
}

// (numerator - mean) * scale + bias
struct Parts {
  ValueId numerator;
  ValueId scale;
  float power = 1;  // The exponent of `scale`.
  std::optional<ValueId> mean;
  std::optional<ValueId> bias;
};

// Whether each row's inverse root is applied to that same row, through any Reshapes and broadcasting on the way.
bool keeps_rows(const RowAlgebra& algebra, const InverseRoot& root, ValueId scale) {
  if (!root.gain && !algebra.lines_up(scale)) return false;
  ValueId value = root.radicand;
  for (auto each = root.nodes.rbegin(); each != root.nodes.rend(); value = (*each++)->output()) {
    const Node& node = **each;
    const bool stays_per_row = algebra.has_one_per_row(value) && algebra.has_one_per_row(node.output());
    const bool applies_gain = root.gain && &node == root.nodes[0];
    if (stays_per_row && !applies_gain) continue;
    if (node.op.is<ops::Reshape>() || !algebra.lines_up(value)) return false;
  }
  return true;
}

RewriteResult fuse_norm_of(const Graph& graph, const Node& last, const Parts& parts, const InverseRoot& root, ValueId x,
                           const Ints& axes) {
  using Polynomial = RowPolynomial;
  const Shape& shape = graph.shape(last.output());
  if (graph.shape(x) != shape || graph.type(x).real().dtype != DataType::kFloat32) return kNoMatch;
  RowAlgebra algebra(graph, x, axes);
  std::optional<Polynomial> numerator = algebra.polynomial_of(parts.numerator);
  const std::optional<Polynomial> mean = parts.mean ? algebra.polynomial_of(*parts.mean) : Polynomial();
  const std::optional<Polynomial> radicand = algebra.polynomial_of(root.radicand);
  if (!numerator || !mean || !radicand || !keeps_rows(algebra, root, parts.scale)) return kNoMatch;
  if (parts.mean && !algebra.lines_up(*parts.mean)) return kNoMatch;

  numerator = numerator->plus(*mean, -1);
  const double centring = numerator->coefficient(Polynomial::kMean) != 0 ? 1 : 0;
  const double epsilon = radicand->coefficient(Polynomial::kOne);
  const double factor = radicand->coefficient(Polynomial::kMeanSquare);  // n / (n - 1) for an unbiased variance.
  const Polynomial variance{{{Polynomial::kMeanSquare, factor}, {Polynomial::kSquaredMean, -centring * factor}}};
  if (!numerator->is_about({{{Polynomial::kX, 1}, {Polynomial::kMean, -centring}}}) || !(epsilon > 0) ||
      !(factor > 0.5 && factor <= 2) || !radicand->is_about(variance.plus({{{Polynomial::kOne, epsilon}}})))
    return kNoMatch;
  if (axes.back() - axes.front() + 1 != std::ssize(axes)) return decline("the normalized axes are not neighbours");

  // Any axes after the normalized ones are moved before them.
  Ints order = identity_permutation(std::ssize(shape));
  std::rotate(order.begin() + axes.front(), order.begin() + axes.back() + 1, order.end());
  const Shape normalized = permuted(shape, axes);
  const double bias_of_variance = is_about(static_cast<float>(factor), 1) ? 1 : factor;
  const ops::LayerNorm norm{.axis = std::ssize(shape) - std::ssize(axes),
                            .epsilon = static_cast<float>(epsilon / bias_of_variance),
                            .rms = centring == 0};

  Patch patch(graph, last);
  const std::vector<float> scale(element_count(normalized), static_cast<float>(1 / std::sqrt(bias_of_variance)));
  const std::optional<Encoding>& encoding = graph.encoding(last.output());
  ValueId result = patch.add(norm, {patch.transpose(x, order), add_floats(patch, normalized, scale)},
                             root.gain || parts.bias ? std::nullopt : encoding);
  result = patch.transpose(result, inverse(order));
  if (root.gain) result = add_binary(patch, Binary::kMul, result, *root.gain);
  if (parts.bias) result = add_binary(patch, Binary::kAdd, result, *parts.bias);
  for (const Node* node : algebra.nodes()) patch.credit(*node);
  return patch.replace(last.output(), patch.convert(result, encoding)).say("fused {} from its parts", norm.label());
}

RewriteResult fuse_normalization(const Graph& graph, const Node& last, const Parts& parts) {
  const std::optional<InverseRoot> root = as_inverse_root(graph, parts.scale, parts.power);
  const Node* reduction = root ? reduction_behind(graph, root->radicand) : nullptr;
  if (!root || reduction == nullptr || graph.shape(reduction->input()) != graph.shape(last.output())) return kNoMatch;
  const Ints& axes = reduction->op.get<ops::Reduce>().axes;
  if (axes.empty()) return kNoMatch;
  if (const Node* subtraction = float_producer(graph, parts.numerator, Binary::kSub)) {
    RewriteResult centred = fuse_norm_of(graph, last, parts, *root, subtraction->input(), axes);
    if (!std::holds_alternative<NoMatch>(centred)) return centred;
  }
  return fuse_norm_of(graph, last, parts, *root, parts.numerator, axes);
}

// x * scale + (bias - mean * scale)
std::optional<Parts> distributed_parts(const Graph& graph, const Node& sum) {
  const Node* product = float_producer(graph, sum.input(0), Binary::kMul);
  const Node* shift = float_producer(graph, sum.input(1), Binary::kSub);
  const Node* scaled_mean = shift != nullptr ? float_producer(graph, shift->input(1), Binary::kMul) : nullptr;
  if (product == nullptr || scaled_mean == nullptr || graph.constant(shift->input(0)) == nullptr) return std::nullopt;
  for (const size_t slot : {0, 1}) {
    for (const size_t other : {0, 1}) {
      if (product->input(slot) == scaled_mean->input(other))
        return Parts{product->input(1 - slot), product->input(slot), 1, scaled_mean->input(1 - other), shift->input(0)};
    }
  }
  return std::nullopt;
}

RewriteResult absorb_parameter(const Graph& graph, const Node& node) {
  const std::optional<WithConstant> operands = split_constant(graph, node);
  const Node* norm = operands ? graph.producer_if<ops::LayerNorm>(operands->variable) : nullptr;
  if (!operands || norm == nullptr || norm->inputs.size() > 2 || obstacle_between(graph, operands->variable))
    return kNoMatch;
  const Tensor* scale = graph.constant(norm->input(1));
  const Shape& shape = graph.shape(norm->output());
  if (scale == nullptr || graph.shape(node.output()) != shape) return kNoMatch;
  if (padded_to_rank(graph.shape(operands->constant), std::ssize(shape)) !=
      padded_to_rank(scale->type.shape, std::ssize(shape)))
    return kNoMatch;

  const std::vector<float> factors = scale->to_floats();
  const bool is_scale = is_binary(node, Binary::kMul);
  if (is_scale ? factors != std::vector<float>(factors.size(), 1) : norm->op.get<ops::LayerNorm>().rms) return kNoMatch;
  Patch patch(graph, *norm);
  std::vector<ValueId> inputs = norm->inputs;
  inputs.resize(is_scale ? 1 : 2);
  inputs.push_back(patch.reshape(operands->constant, scale->type.shape));
  return patch.credit(node).rebuild(node, norm->op, std::move(inputs));
}

}  // namespace

RewriteResult fuse_layer_norm(const Graph& graph, const Node& node) {
  if (is_binary(node, Binary::kDiv)) return fuse_normalization(graph, node, {node.input(0), node.input(1), -1});
  if (is_binary(node, Binary::kMul)) {
    for (const size_t slot : {0, 1}) {
      RewriteResult fused = fuse_normalization(graph, node, {node.input(1 - slot), node.input(slot)});
      if (!std::holds_alternative<NoMatch>(fused)) return fused;
    }
    return absorb_parameter(graph, node);
  }
  if (!is_binary(node, Binary::kAdd)) return kNoMatch;
  const std::optional<Parts> parts = distributed_parts(graph, node);
  return parts ? fuse_normalization(graph, node, *parts) : absorb_parameter(graph, node);
}

}  // namespace npuc::canonical
