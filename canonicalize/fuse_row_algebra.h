#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::canonical {

// A polynomial in a tensor x, the mean m of each of its rows, and the mean q of each row's squares.
struct RowPolynomial {
  using Powers = std::array<int, 3>;
  static constexpr Powers kOne{0, 0, 0};
  static constexpr Powers kX{1, 0, 0};
  static constexpr Powers kMean{0, 1, 0};
  static constexpr Powers kSquaredMean{0, 2, 0};
  static constexpr Powers kMeanSquare{0, 0, 1};

  std::map<Powers, double> terms;

  double coefficient(const Powers& powers) const { return terms.contains(powers) ? terms.at(powers) : 0; }
  RowPolynomial plus(const RowPolynomial& other, double factor = 1) const;
  RowPolynomial times(const RowPolynomial& other) const;
  // Whether the two are equal, to the precision of a model's constants.
  bool is_about(const RowPolynomial& other) const;
};

// Expresses values as RowPolynomials, so that a norm is recognized by its algebra and not by the order of its ops.
class RowAlgebra {
 public:
  // A row is the elements of x along these axes.
  RowAlgebra(const Graph& graph, ValueId x, Ints axes);

  // Nothing if the value depends on anything else, or is no polynomial.
  std::optional<RowPolynomial> polynomial_of(ValueId value, int depth = 0);
  // Whether broadcasting the value to x keeps each of its numbers in its own row.
  bool lines_up(ValueId value) const;
  bool has_one_per_row(ValueId value) const;
  // The nodes that polynomial_of() looked through.
  const std::vector<const Node*>& nodes() const { return nodes_; }

 private:
  std::optional<RowPolynomial> result_of(const Node& node, const std::vector<RowPolynomial>& operands) const;

  const Graph& graph_;
  ValueId x_;
  Ints axes_;
  Shape rows_;  // The shape of x, with 1 along the axes.
  std::map<ValueId, RowPolynomial> known_;
  std::vector<const Node*> nodes_;
};

}  // namespace npuc::canonical
