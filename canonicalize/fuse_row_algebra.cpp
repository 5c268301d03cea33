#include "canonicalize/fuse_row_algebra.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "canonicalize/matching.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"

namespace npuc::canonical {
namespace {

using Binary = ops::Binary::Kind;
using Reduce = ops::Reduce::Kind;
using Unary = ops::Unary::Kind;
using Polynomial = RowPolynomial;

Polynomial number(double value) { return {{{Polynomial::kOne, value}}}; }

std::optional<double> as_number(const Polynomial& p) {
  if (p.terms.size() != 1 || !p.terms.contains(Polynomial::kOne)) return std::nullopt;
  return p.coefficient(Polynomial::kOne);
}

std::optional<Polynomial> mean_of(const Polynomial& p) {
  Polynomial mean;
  for (const auto& [powers, coefficient] : p.terms) {
    if (powers[0] > 2) return std::nullopt;
    mean.terms[{0, powers[1] + (powers[0] == 1 ? 1 : 0), powers[2] + (powers[0] == 2 ? 1 : 0)}] += coefficient;
  }
  return mean;
}

// The polynomial, if it is a variance. That is never negative, so a clamp at zero after it can be ignored.
std::optional<Polynomial> if_variance(const Polynomial& p) {
  const double factor = p.coefficient(Polynomial::kMeanSquare);
  const bool is_variance = p.is_about({{{Polynomial::kMeanSquare, factor}, {Polynomial::kSquaredMean, -factor}}});
  return factor > 0 && is_variance ? std::optional(p) : std::nullopt;
}

std::optional<Polynomial> combined(Binary kind, const Polynomial& a, const Polynomial& b) {
  const std::optional<double> second = as_number(b);
  if (kind == Binary::kAdd) return a.plus(b);
  if (kind == Binary::kSub) return a.plus(b, -1);
  if (kind == Binary::kMul) return a.times(b);
  if (kind == Binary::kDiv && second && *second != 0) return a.times(number(1 / *second));
  if (kind == Binary::kPow && second == 2.0) return a.times(a);
  if (kind == Binary::kMax && second == 0.0) return if_variance(a);
  if (kind == Binary::kMax && as_number(a) == 0.0) return if_variance(b);
  return std::nullopt;
}

}  // namespace

Polynomial RowPolynomial::plus(const Polynomial& other, double factor) const {
  Polynomial sum = *this;
  for (const auto& [powers, value] : other.terms) sum.terms[powers] += factor * value;
  return sum;
}

Polynomial RowPolynomial::times(const Polynomial& other) const {
  Polynomial product;
  for (const auto& [a, first] : terms) {
    for (const auto& [b, second] : other.terms)
      product.terms[{a[0] + b[0], a[1] + b[1], a[2] + b[2]}] += first * second;
  }
  return product;
}

bool RowPolynomial::is_about(const Polynomial& other) const {
  return std::ranges::all_of(plus(other, -1).terms, [](const auto& term) { return std::abs(term.second) < 2e-6; });
}

RowAlgebra::RowAlgebra(const Graph& graph, ValueId x, Ints axes)
    : graph_(graph), x_(x), axes_(std::move(axes)), rows_(graph.shape(x)) {
  for (const int64_t axis : axes_) rows_[axis] = 1;
  known_[x] = {{{Polynomial::kX, 1}}};
}

bool RowAlgebra::lines_up(ValueId value) const {
  const Shape& shape = graph_.shape(value);
  if (shape.size() > rows_.size()) return false;
  return shape == graph_.shape(x_) || padded_to_rank(shape, std::ssize(rows_)) == rows_;
}

bool RowAlgebra::has_one_per_row(ValueId value) const { return graph_.type(value).elements() == element_count(rows_); }

std::optional<Polynomial> RowAlgebra::polynomial_of(ValueId value, int depth) {
  constexpr int kDeepest = 16;
  constexpr size_t kMostTerms = 8;
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  if (const std::optional<float> constant = scalar(graph_, value)) return number(*constant);
  const Node* node = float_producer(graph_, value);
  const bool is_whole = graph_.shape(value) == graph_.shape(x_);
  if (node == nullptr || depth == kDeepest || !(is_whole || has_one_per_row(value))) return std::nullopt;
  std::vector<Polynomial> operands;
  for (const ValueId input : node->inputs) {
    if (is_whole && !scalar(graph_, input) && !lines_up(input)) return std::nullopt;
    std::optional<Polynomial> operand = polynomial_of(input, depth + 1);
    if (!operand) return std::nullopt;
    operands.push_back(std::move(*operand));
  }
  std::optional<Polynomial> result = result_of(*node, operands);
  if (!result || result->terms.size() > kMostTerms) return std::nullopt;
  nodes_.push_back(node);
  known_[value] = *result;
  return result;
}

std::optional<Polynomial> RowAlgebra::result_of(const Node& node, const std::vector<Polynomial>& operands) const {
  const Polynomial& first = operands[0];
  if (const auto* binary = node.op.get_if<ops::Binary>()) return combined(binary->kind, first, operands[1]);
  if (node.op.is<ops::Expand>() || (node.op.is<ops::Reshape>() && has_one_per_row(node.input()))) return first;
  if (is_unary(node, Unary::kNeg)) return first.times(number(-1));
  const auto* clamp = node.op.get_if<ops::Clamp>();
  if (is_unary(node, Unary::kAbs) || (clamp != nullptr && clamp->bounds == ops::Bounds::relu()))
    return if_variance(first);

  const auto* reduce = node.op.get_if<ops::Reduce>();
  if (reduce == nullptr || reduce->axes != axes_ || graph_.shape(node.input()) != graph_.shape(x_)) return std::nullopt;
  const Polynomial length = number(static_cast<double>(element_count(permuted(graph_.shape(x_), axes_))));
  if (reduce->kind == Reduce::kMean) return mean_of(first);
  if (reduce->kind == Reduce::kSum) return mean_of(first.times(length));
  if (reduce->kind == Reduce::kSumSquare) return mean_of(first.times(first).times(length));
  return std::nullopt;
}

}  // namespace npuc::canonical
