// LayerNorm and RMSNorm from their parts, and then the scale and the bias that follow:
//   d / Sqrt(ReduceMean(d * d) + epsilon)      where d is x - ReduceMean(x), or for RMSNorm x itself
// Exact up to rounding. Apart, the squares overflow fp16 and swamp an 8-bit range.

#include <algorithm>

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"

namespace npuc::canonical {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

const Node* mean_behind(const Graph& graph, ValueId value) {
  const Node* node = float_producer(graph, value);
  const auto* reduce = node != nullptr ? node->op.get_if<ops::Reduce>() : nullptr;
  return reduce != nullptr && reduce->kind == ops::Reduce::Kind::kMean && !reduce->axes.empty() ? node : nullptr;
}

std::optional<ValueId> under_root(const Graph& graph, ValueId value) {
  const Node* root = float_producer(graph, value, Unary::kSqrt);
  return root != nullptr ? std::optional(root->input()) : std::nullopt;
}

// v of 1 / Sqrt(v), however that is written.
std::optional<ValueId> under_inverse_root(const Graph& graph, ValueId value) {
  const Node* node = float_producer(graph, value);
  if (node == nullptr) return std::nullopt;
  if (is_unary(*node, Unary::kReciprocal)) return under_root(graph, node->input());
  if (is_binary(*node, Binary::kDiv) && scalar(graph, node->input(0)) == 1.0F) return under_root(graph, node->input(1));
  if (is_binary(*node, Binary::kPow) && scalar(graph, node->input(1)) == -0.5F) return node->input(0);
  return std::nullopt;
}

// x of x - ReduceMean(x) over these axes.
std::optional<ValueId> before_centring(const Graph& graph, ValueId value, const Ints& axes) {
  const Node* subtraction = float_producer(graph, value, Binary::kSub);
  const Node* mean = subtraction != nullptr ? mean_behind(graph, subtraction->input(1)) : nullptr;
  if (mean == nullptr || mean->input() != subtraction->input(0) || mean->op.get<ops::Reduce>().axes != axes)
    return std::nullopt;
  return mean->input();
}

RewriteResult fuse_normalization(const Graph& graph, const Node& last, ValueId numerator,
                                 std::optional<ValueId> radicand) {
  const Node* add = radicand ? float_producer(graph, *radicand, Binary::kAdd) : nullptr;
  const std::optional<WithConstant> sum = add != nullptr ? split_constant(graph, *add) : std::nullopt;
  if (!sum) return kNoMatch;
  const std::optional<float> epsilon = scalar(graph, sum->constant);
  const Node* mean = mean_behind(graph, sum->variable);
  const Node* square = mean != nullptr ? float_producer(graph, mean->input()) : nullptr;
  if (!epsilon || square == nullptr) return kNoMatch;
  const bool squares = (is_binary(*square, Binary::kMul) && square->input(0) == square->input(1)) ||
                       (is_binary(*square, Binary::kPow) && scalar(graph, square->input(1)) == 2.0F);
  const Shape& shape = graph.shape(last.output());
  if (!squares || graph.shape(square->input()) != shape) return kNoMatch;

  // Some exporters subtract the mean twice, once for each use.
  const Ints& axes = mean->op.get<ops::Reduce>().axes;
  const std::optional<ValueId> centred = before_centring(graph, numerator, axes);
  if (square->input() != numerator && (!centred || centred != before_centring(graph, square->input(), axes)))
    return kNoMatch;
  if (axes.back() - axes.front() + 1 != std::ssize(axes)) return decline("the normalized axes are not neighbours");

  // Any axes after the normalized ones are moved before them.
  Ints order = identity_permutation(std::ssize(shape));
  std::rotate(order.begin() + axes.front(), order.begin() + axes.back() + 1, order.end());
  const Shape normalized = permuted(shape, axes);
  Patch patch(graph, last);
  const ValueId ones = add_floats(patch, normalized, std::vector<float>(element_count(normalized), 1));
  const ops::LayerNorm norm{.axis = std::ssize(shape) - std::ssize(axes), .epsilon = *epsilon, .rms = !centred};
  const ValueId result =
      patch.add(norm, {patch.transpose(centred.value_or(numerator), order), ones}, graph.encoding(last.output()));
  patch.credit(*add).credit(*mean).credit(*square).replace(last.output(), patch.transpose(result, inverse(order)));
  return patch.say("fused {} from its parts", norm.label());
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
  if (is_binary(node, Binary::kDiv))
    return fuse_normalization(graph, node, node.input(0), under_root(graph, node.input(1)));
  if (is_binary(node, Binary::kMul)) {
    for (const size_t slot : {0, 1}) {
      if (const std::optional<ValueId> radicand = under_inverse_root(graph, node.input(slot))) {
        return fuse_normalization(graph, node, node.input(1 - slot), radicand);
      }
    }
  }
  return is_binary(node, Binary::kMul) || is_binary(node, Binary::kAdd) ? absorb_parameter(graph, node) : kNoMatch;
}

}  // namespace npuc::canonical
