// Gelu and HardSwish from the products that older opsets spell them as, with the factors in any order:
//   x * (1 + Erf(x / sqrt 2)) * 0.5      x * HardSigmoid(x; 1/6, 1/2)      x * Clip(x + 3, 0, 6) / 6
// Exact up to rounding. It is the only way that Erf reaches the NPU.

#include <numbers>

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"

namespace npuc::canonical {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

struct Scaled {
  ValueId value;
  float factor;
};

// x and c of x * c or x / (1/c).
std::optional<Scaled> as_scaled(const Graph& graph, const Node& node) {
  if (!is_binary(node, Binary::kMul) && !is_binary(node, Binary::kDiv)) return std::nullopt;
  const std::optional<WithConstant> operands = split_constant(graph, node);
  const std::optional<float> constant = operands ? scalar(graph, operands->constant) : std::nullopt;
  if (!operands || !constant) return std::nullopt;
  if (is_binary(node, Binary::kMul)) return Scaled{operands->variable, *constant};
  return operands->constant_first ? std::nullopt : std::optional(Scaled{operands->variable, 1 / *constant});
}

bool has_factor(float factor, double wanted) { return is_about(factor, wanted) || is_about(1 / factor, 1 / wanted); }

// x of x + constant.
std::optional<ValueId> before_adding(const Graph& graph, ValueId value, float constant, Patch& patch) {
  const Node* add = float_producer(graph, value, Binary::kAdd);
  const std::optional<WithConstant> operands = add != nullptr ? split_constant(graph, *add) : std::nullopt;
  if (!operands || scalar(graph, operands->constant) != constant) return std::nullopt;
  patch.credit(*add);
  return operands->variable;
}

bool is_gelu_gate(const Graph& graph, ValueId gate, ValueId x, Patch& patch) {
  const std::optional<ValueId> erf_result = before_adding(graph, gate, 1, patch);
  const Node* erf = erf_result ? float_producer(graph, *erf_result, Unary::kErf) : nullptr;
  const Node* scaling = erf != nullptr ? float_producer(graph, erf->input()) : nullptr;
  const std::optional<Scaled> scaled = scaling != nullptr ? as_scaled(graph, *scaling) : std::nullopt;
  if (!scaled || scaled->value != x || !has_factor(scaled->factor, 1 / std::numbers::sqrt2)) return false;
  patch.credit(*erf).credit(*scaling);
  return true;
}

std::optional<Unary> gated_function(const Graph& graph, ValueId x, ValueId gate, float factor, Patch& patch) {
  const Node* last = float_producer(graph, gate);
  if (last == nullptr) return std::nullopt;
  patch.credit(*last);
  if (factor == 0.5F && is_gelu_gate(graph, gate, x, patch)) return Unary::kGelu;
  if (factor == 1 && is_unary(*last, Unary::kHardSigmoid) && last->input() == x) {
    const auto& sigmoid = last->op.get<ops::Unary>();
    if (is_about(sigmoid.alpha, 1.0 / 6) && sigmoid.beta == 0.5F) return Unary::kHardSwish;
  }
  const auto* clamp = last->op.get_if<ops::Clamp>();
  if (has_factor(factor, 1.0 / 6) && clamp != nullptr && clamp->bounds == ops::Bounds{0, 6} &&
      before_adding(graph, last->input(), 3, patch) == x) {
    return Unary::kHardSwish;
  }
  return std::nullopt;
}

// Tries x * gate, where either may carry the constant factor instead of the whole.
RewriteResult fuse_product(const Graph& graph, const Node& last, const Node& product, float outer_factor) {
  const auto readings = [&](ValueId value) {
    std::vector<Scaled> found = {{value, 1}};
    const Node* producer = float_producer(graph, value);
    if (const std::optional<Scaled> scaled = producer != nullptr ? as_scaled(graph, *producer) : std::nullopt)
      found.push_back(*scaled);
    return found;
  };
  for (const size_t slot : {0, 1}) {
    for (const Scaled& x : readings(product.input(slot))) {
      for (const Scaled& gate : readings(product.input(1 - slot))) {
        if (graph.shape(x.value) != graph.shape(last.output())) continue;
        Patch patch(graph, last);
        const float factor = outer_factor * x.factor * gate.factor;
        if (const std::optional<Unary> kind =
                gated_function(graph, x.value, gate.value, factor, patch.credit(product))) {
          return patch.rebuild(last, ops::Unary{*kind}, {x.value}).say("fused {} from its parts", name_of(*kind));
        }
      }
    }
  }
  return kNoMatch;
}

}  // namespace

RewriteResult fuse_activation(const Graph& graph, const Node& node) {
  if (const std::optional<Scaled> scaled = as_scaled(graph, node)) {
    const Node* product = float_producer(graph, scaled->value, Binary::kMul);
    return product != nullptr ? fuse_product(graph, node, *product, scaled->factor) : kNoMatch;
  }
  return is_binary(node, Binary::kMul) ? fuse_product(graph, node, node, 1) : kNoMatch;
}

}  // namespace npuc::canonical
