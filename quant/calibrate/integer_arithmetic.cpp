// Lengths, positions and indices that a model computes in float are computed in int32 instead:
//   Cast(Floor((Cast(n) - 1) / 2 + 1))   becomes   (n + 1) / 2
// Each value is held as an integer over a constant denominator. Exact wherever float32 was, which is up to 2^24.
// Neither a quantized tensor nor fp16 holds such numbers exactly, and a Floor turns the least error into a whole step.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <optional>

#include "canonicalize/matching.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "quant/calibrate/preparation.h"
#include "quant/calibrate/quantizer.h"
#include "quant/encodings.h"

namespace npuc::calibrate {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;
using canonical::is_unary;

constexpr int64_t kMostGrowth = 64;  // 2^24 times this fits int32 with room for a sum.
constexpr int64_t kLargestExactFloat = 1 << 24;

struct Fraction {
  ValueId numerator;
  int64_t denominator = 1;
  int64_t largest = 0;  // The largest magnitude of a constant's numerators; 0 for a value that comes at run time.

  // If false, float32 has rounded the value, and only a constant may still be added before it is rounded to an integer.
  bool is_exact_in_float() const { return kMostGrowth % denominator == 0; }
};

class Translator {
 public:
  Translator(const Graph& graph, Patch& patch) : graph_(graph), patch_(patch) {}

  std::optional<Fraction> fraction_of(ValueId value, int depth = 0) {
    constexpr int kDeepest = 32;
    if (graph_.type(value).dtype != DataType::kFloat32 || depth == kDeepest) return std::nullopt;
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const Node* node = graph_.producer(value);
    const Tensor* constant = graph_.constant(value);
    return known_[value] = constant != nullptr ? of_constant(*constant)
                           : node != nullptr   ? of_node(*node, depth)
                                               : std::nullopt;
  }

  // Brings both fractions to a common denominator. False if that would be too large.
  bool align(Fraction& a, Fraction& b) {
    const int64_t common = std::lcm(a.denominator, b.denominator);
    if (a.denominator != b.denominator && common > kMostGrowth && a.denominator > 1 && b.denominator > 1) return false;
    const auto overflows = [&](const Fraction& x) {
      return x.largest * (common / x.denominator) > kLargestExactFloat * kMostGrowth;
    };
    if (overflows(a) || overflows(b)) return false;
    for (Fraction* each : {&a, &b}) *each = {times(each->numerator, common / each->denominator), common};
    return true;
  }

  // Int32 division truncates toward zero, so Floor and Ceil need a correction by one.
  ValueId rounded(const Fraction& x, std::optional<Unary> direction) {
    if (x.denominator == 1) return x.numerator;
    const ValueId truncated = binary(Binary::kDiv, x.numerator, number(x.denominator));
    if (!direction) return truncated;
    const bool is_floor = direction == Unary::kFloor;
    const ValueId overshot =
        binary(is_floor ? Binary::kGreater : Binary::kLess, times(truncated, x.denominator), x.numerator);
    return binary(is_floor ? Binary::kSub : Binary::kAdd, truncated, cast(overshot, DataType::kInt32));
  }

  ValueId cast(ValueId value, DataType to) {
    return patch_.type(value).dtype == to ? value : patch_.add(ops::Cast{to}, {value});
  }
  ValueId binary(Binary kind, ValueId a, ValueId b) { return canonical::add_binary(patch_, kind, a, b); }

 private:
  ValueId number(int64_t value) { return patch_.constant(Tensor::of({}, std::vector{static_cast<int32_t>(value)})); }
  ValueId times(ValueId value, int64_t factor) {
    return factor == 1 ? value : binary(Binary::kMul, value, number(factor));
  }

  static std::optional<int64_t> denominator_of(const std::vector<float>& values) {
    for (int64_t denominator = 1; denominator <= kMostGrowth; denominator *= 2) {
      const auto fits = [&](double x) {
        return std::fmod(x * denominator, 1) == 0 && std::abs(x) <= kLargestExactFloat;
      };
      if (std::ranges::all_of(values, fits)) return denominator;
    }
    return std::nullopt;
  }

  std::optional<Fraction> of_constant(const Tensor& constant) {
    const std::vector<float> values = constant.to_floats();
    const std::optional<int64_t> denominator = denominator_of(values);
    if (!denominator) return std::nullopt;
    std::vector<int32_t> numerators;
    int64_t largest = 0;
    for (const double value : values)
      largest =
          std::max<int64_t>(largest, std::abs(numerators.emplace_back(static_cast<int32_t>(value * *denominator))));
    return Fraction{patch_.constant(Tensor::of(constant.type.shape, numerators)), *denominator, largest};
  }

  std::optional<Fraction> of_node(const Node& node, int depth) {
    const Op& op = node.op;
    if (op.is<ops::Cast>()) {
      const TensorType& from = graph_.type(node.input());
      if (from.encoding || is_float(from.dtype)) return std::nullopt;
      return Fraction{cast(node.input(), DataType::kInt32)};
    }
    const auto* reduce = op.get_if<ops::Reduce>();
    const bool sums = op.is<ops::CumSum>() || (reduce != nullptr && reduce->kind == ops::Reduce::Kind::kSum);
    const bool moves = is_view(node) || op.is<ops::Slice>() || op.is<ops::Expand>();
    if (!sums && !moves && !op.is<ops::Binary>() && !op.is<ops::Clamp>() && !op.is<ops::Unary>()) return std::nullopt;
    std::optional<Fraction> x = fraction_of(node.input(), depth + 1);
    if (!x) return std::nullopt;
    patch_.credit(node);
    if (moves || (sums && x->is_exact_in_float())) return Fraction{patch_.add(op, {x->numerator}), x->denominator};
    if (is_unary(node, Unary::kNeg)) return Fraction{times(x->numerator, -1), x->denominator};
    if (is_unary(node, Unary::kFloor) || is_unary(node, Unary::kCeil))
      return Fraction{rounded(*x, op.get<ops::Unary>().kind)};
    if (const auto* clamp = op.get_if<ops::Clamp>()) {
      for (const auto& [kind, bound] :
           {std::pair{Binary::kMax, clamp->bounds.min}, {Binary::kMin, clamp->bounds.max}}) {
        if (x && !std::isinf(bound)) x = combined(kind, x, of_constant(Tensor::of({}, std::vector{bound})));
      }
      return x;
    }
    return op.is<ops::Binary>() ? of_binary(node, *x, depth) : std::nullopt;
  }

  std::optional<Fraction> of_binary(const Node& node, const Fraction& a, int depth) {
    const Binary kind = node.op.get<ops::Binary>().kind;
    const std::optional<Fraction> b = fraction_of(node.input(1), depth + 1);
    if (!b) return std::nullopt;
    const bool are_exact = a.is_exact_in_float() && b->is_exact_in_float();
    if (kind == Binary::kMul && are_exact && a.denominator * b->denominator <= kMostGrowth)
      return Fraction{binary(kind, a.numerator, b->numerator), a.denominator * b->denominator};
    const std::optional<float> divisor = canonical::scalar(graph_, node.input(1));
    if (kind == Binary::kDiv && are_exact && divisor > 0.0F && b->denominator == 1 &&
        graph_.shape(node.output()) == graph_.shape(node.input()))
      return Fraction{a.numerator, a.denominator * static_cast<int64_t>(*divisor)};
    const bool has_constant = graph_.constant(node.input(0)) != nullptr || graph_.constant(node.input(1)) != nullptr;
    const bool is_linear = kind == Binary::kAdd || kind == Binary::kSub || kind == Binary::kMax || kind == Binary::kMin;
    return is_linear && (are_exact || has_constant) ? combined(kind, a, b) : std::nullopt;
  }

  std::optional<Fraction> combined(Binary kind, std::optional<Fraction> a, std::optional<Fraction> b) {
    constexpr int64_t kLargestDenominator = 1 << 12;
    if (!a || !b || std::max(a->denominator, b->denominator) > kLargestDenominator || !align(*a, *b))
      return std::nullopt;
    return Fraction{binary(kind, a->numerator, b->numerator), a->denominator};
  }

  const Graph& graph_;
  Patch& patch_;
  std::map<ValueId, std::optional<Fraction>> known_;
};

}  // namespace

RewriteResult compute_in_integers(const Graph& graph, const Node& node, const Preparation& preparation) {
  const auto* cast = node.op.get_if<ops::Cast>();
  const auto* binary = node.op.get_if<ops::Binary>();
  const bool makes_index = cast != nullptr && is_integer(cast->to) && size_of(cast->to) >= 4;
  const bool compares = binary != nullptr && binary->is_comparison();
  const bool rounds = is_unary(node, Unary::kFloor) || is_unary(node, Unary::kCeil);
  if ((!makes_index && !compares && !rounds) || preparation.options->encodings) return kNoMatch;

  Patch patch(graph, node);
  Translator translator(graph, patch);
  std::optional<Fraction> x = translator.fraction_of(rounds ? node.output() : node.input());
  if (!x) return kNoMatch;
  if (compares) {
    std::optional<Fraction> y = translator.fraction_of(node.input(1));
    if (!y || !x->is_exact_in_float() || !y->is_exact_in_float() || !translator.align(*x, *y)) return kNoMatch;
    patch.replace(node.output(), translator.binary(binary->kind, x->numerator, y->numerator));
  } else {
    patch.replace(node.output(),
                  translator.cast(translator.rounded(*x, std::nullopt), graph.type(node.output()).dtype));
  }
  return patch.say("arithmetic on whole numbers runs in int32, where it is exact");
}

}  // namespace npuc::calibrate
