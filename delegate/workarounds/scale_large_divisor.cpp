// HTP divides floats by way of the reciprocal, which is 0 for a divisor past 2^14. Unless the divisor is known to be
// smaller, a / b becomes a / (b s) * s, where s is 1/4 for a large b and otherwise 1. Exact, with a power of two.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/support/half.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr float kLargestDivisor = 16000;
constexpr float kFactor = 0.25F;
constexpr int kMostDivisorSteps = 6;

// An upper bound on the value's magnitude in fp16, as far as the ops just before it tell.
float peak_of(const Graph& graph, ValueId value, int steps) {
  using enum ops::Unary::Kind;
  value = behind_views(graph, value);
  if (const Tensor* constant = graph.constant(value)) {
    float peak = 0;
    for (const float element : constant->to_floats()) peak = std::max(peak, std::abs(element));
    return peak;
  }
  if (const std::optional<Encoding>& encoding = graph.encoding(value); encoding && encoding->is_movable())
    return real_peak(*encoding);
  const Node* node = graph.producer(value);
  if (node == nullptr || steps == 0) return kLargestHalf;
  const auto input = [&](size_t slot) { return peak_of(graph, node->input(slot), steps - 1); };
  if (is_unary(node, kSigmoid) || is_unary(node, kTanh) || is_unary(node, kSin) || is_unary(node, kCos)) return 1;
  if (is_unary(node, kSqrt)) return std::sqrt(std::min(input(0), kLargestHalf));
  if (is_unary(node, kAbs) || is_unary(node, kNeg) || node->op.is<ops::Convert>() || node->op.is<ops::Expand>())
    return input(0);
  if (is_binary(node, Kind::kAdd) || is_binary(node, Kind::kSub)) return input(0) + input(1);
  if (is_binary(node, Kind::kMul)) return input(0) * input(1);
  if (is_binary(node, Kind::kMax) || is_binary(node, Kind::kMin)) return std::max(input(0), input(1));
  if (const auto* clamp = node->op.get_if<ops::Clamp>()) {
    const float peak = input(0);
    return std::max(std::abs(clamp->bounds.apply(-peak)), std::abs(clamp->bounds.apply(peak)));
  }
  return kLargestHalf;
}

bool is_scalar(const Graph& graph, ValueId value, float wanted) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr && constant->type == TensorType{} && constant->to_floats()[0] == wanted;
}

// The Mul that gives b s, if this workaround has already scaled the divisor; otherwise null.
const Node* scaling_of(const Graph& graph, ValueId divisor) {
  const Node* product = graph.producer(divisor);
  const Node* select = is_binary(product, Kind::kMul) ? graph.producer_if<ops::Select>(product->input(1)) : nullptr;
  if (select == nullptr || graph.encoding(divisor)) return nullptr;
  return is_scalar(graph, select->input(1), kFactor) && is_scalar(graph, select->input(2), 1) ? product : nullptr;
}

bool divides_floats(const Graph& graph, const Node* node) {
  return (is_binary(node, Kind::kDiv) || is_unary(node, ops::Unary::Kind::kReciprocal)) &&
         graph.type(node->output()).dtype == DataType::kFloat32;
}

RewriteResult rewrite_scale_large_divisor(const Graph& graph, const Node& node, const Target& target) {
  if (!divides_floats(graph, &node)) return kNoMatch;
  const ValueId divisor = node.inputs.back();
  // HTP divides correctly by a scalar constant.
  if (graph.constant(divisor) != nullptr && graph.type(divisor).elements() == 1) return kNoMatch;
  if (scaling_of(graph, divisor) != nullptr || peak_of(graph, divisor, kMostDivisorSteps) <= kLargestDivisor)
    return kNoMatch;
  if (!is_legal(target, graph, node)) return kNoMatch;

  Patch patch(graph, node);
  const ValueId size = patch.add(ops::Unary{ops::Unary::Kind::kAbs}, {divisor});
  const ValueId is_large = add_binary(patch, Kind::kGreater, size, add_scalar(patch, kLargestDivisor));
  const ValueId factor = patch.add(ops::Select{}, {is_large, add_scalar(patch, kFactor), add_scalar(patch, 1)});
  std::vector<ValueId> inputs = node.inputs;
  inputs.back() = add_binary(patch, Kind::kMul, divisor, factor);
  return patch.replace(node.output(), add_binary(patch, Kind::kMul, patch.add(node.op, std::move(inputs)), factor))
      .say("a divisor over {} is scaled down for {}, and the result with it", kLargestDivisor, node.op.label());
}

RewriteResult undo_scale_large_divisor(const Graph& graph, const Node& node) {
  const Node* division = is_binary(&node, Kind::kMul) ? graph.producer(node.input(0)) : nullptr;
  if (division == nullptr || !divides_floats(graph, division)) return kNoMatch;
  const Node* scaling = scaling_of(graph, division->inputs.back());
  if (scaling == nullptr || scaling->input(1) != node.input(1)) return kNoMatch;
  if (graph.shape(scaling->input(0)) != graph.shape(scaling->output())) return kNoMatch;
  std::vector<ValueId> inputs = division->inputs;
  inputs.back() = scaling->input(0);
  return Patch(graph, *division).rebuild(node, division->op, std::move(inputs));
}

}  // namespace

const Workaround& scale_large_divisor() {
  static constexpr Workaround kWorkaround{.name = "scale-large-divisor",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_scale_large_divisor,
                                          .undo = undo_scale_large_divisor};
  return kWorkaround;
}

}  // namespace npuc::workarounds
