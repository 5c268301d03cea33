// Imports Einsum as Transposes, sums and one product for each further operand, the smallest result first.
#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <tuple>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

// A letter for each axis. Those of the ellipsis are the characters 1, 2... counted from its end, as they broadcast.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Keep>
Labels filtered(Labels labels, Keep keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Labels common(const Labels& labels, const Labels& other) {
  return filtered(labels, [&](char label) { return has(other, label); });
}

Labels without(const Labels& labels, const Labels& other) {
  return filtered(labels, [&](char label) { return !has(other, label); });
}

int64_t letters_in(const std::string& term) {
  return std::count_if(term.begin(), term.end(), [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

Labels labels_of(std::string term, int64_t ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (letters_in(term) != std::ssize(term)) fail("its equation has the term {}", quote(term));
  for (char axis = 1; dots != std::string::npos && axis <= ellipsis_rank; ++axis) term.insert(dots, 1, axis);
  return term;
}

struct Equation {
  std::vector<Labels> operands;
  Labels result;
};

Equation parse_equation(std::string text, const NodeView& node) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  Names terms(1);
  for (const char letter : text.substr(0, arrow)) {
    if (letter == ',') {
      terms.emplace_back();
    } else {
      terms.back() += letter;
    }
  }
  require(terms.size() == node.input_count(), "its equation has {} operands and it has {}", terms.size(),
          node.input_count());

  Equation equation;
  int64_t widest = 0;
  std::map<char, int> counts;
  for (size_t index = 0; index < terms.size(); ++index) {
    const int64_t unnamed = node.rank(index) - letters_in(terms[index]);
    const Labels& labels = equation.operands.emplace_back(labels_of(terms[index], unnamed));
    if (std::ssize(labels) != node.rank(index)) {
      fail("the term {} does not fit a tensor of rank {}", quote(terms[index]), node.rank(index));
    }
    widest = std::max(widest, unnamed);
    for (const char label : labels) ++counts[label];
  }
  equation.result = labels_of(arrow != std::string::npos ? text.substr(arrow + 2) : "...", widest);
  for (const auto& [label, count] : counts) {
    if (arrow == std::string::npos && count == 1 && label > kMaxRank) equation.result += label;
  }
  for (const char label : equation.result) {
    require(counts.erase(label) == 1, "its result repeats a letter, or has one that no operand has");
  }
  return equation;
}

// A tensor without its axes of size 1, which is how they broadcast.
struct Term {
  ValueId value;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(Builder& b) : b_(b) {}

  Term add_operand(ValueId x, const Labels& labels) {
    Labels kept;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t size = b_.shape(x)[axis];
      if (size == 1) continue;
      const int64_t known = sizes_.emplace(labels[axis], size).first->second;
      require(known == size, "its equation gives one letter to axes of size {} and {}", known, size);
      kept += labels[axis];
    }
    return without_repeats({b_.reshape(x, shape_of(kept)), kept});
  }

  // Sums over the axes that are not `needed`.
  Term reduce(const Term& term, const Labels& needed) {
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (!has(needed, term.labels[axis])) axes.push_back(axis);
    }
    if (axes.empty()) return term;
    const Labels kept = common(term.labels, needed);
    return {b_.reshape(b_.add(ops::Reduce{ops::Reduce::Kind::kSum, axes}, {term.value}), shape_of(kept)), kept};
  }

  Term multiply(Term left, Term right, const Labels& needed) {
    left = reduce(left, needed + right.labels);
    right = reduce(right, needed + left.labels);
    const Labels batch = common(common(left.labels, right.labels), needed);
    const Labels inner = without(common(left.labels, right.labels), needed);
    if (inner.empty()) {
      const Labels all = left.labels + without(right.labels, left.labels);
      const ValueId first = spread(left, all);
      return {b_.binary(Builder::Kind::kMul, first, spread(right, all)), all};
    }
    const Labels rows = without(left.labels, right.labels);
    const Labels columns = without(right.labels, left.labels);
    const ValueId first = matrices(left, batch, rows, inner);
    const ValueId product = b_.add(ops::MatMul{}, {first, matrices(right, batch, inner, columns)});
    return {b_.reshape(product, shape_of(batch + rows + columns)), batch + rows + columns};
  }

  // Multiplies the two terms whose product is smallest, so that an outer product is not made only to be summed again.
  void multiply_cheapest(std::vector<Term>& terms, const Labels& result) {
    const auto needed_beside = [&](size_t first, size_t second) {
      Labels needed = result;
      for (size_t other = 0; other < terms.size(); ++other) {
        if (other != first && other != second) needed += terms[other].labels;
      }
      return needed;
    };
    std::tuple<double, size_t, size_t> best = {std::numeric_limits<double>::infinity(), 0, 1};
    for (size_t second = 1; second < terms.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Labels all = terms[first].labels + without(terms[second].labels, terms[first].labels);
        double elements = 1;
        for (const int64_t size : shape_of(common(all, needed_beside(first, second))))
          elements *= static_cast<double>(size);
        best = std::min(best, {elements, first, second});
      }
    }
    const auto [elements, first, second] = best;
    terms[first] = multiply(terms[first], terms[second], needed_beside(first, second));
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
  }

  // With the axes in this order, and of size 1 where the term has none.
  ValueId spread(const Term& term, const Labels& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(has(term.labels, label) ? sizes_.at(label) : 1);
    return b_.reshape(ordered(term, common(labels, term.labels)), shape);
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  ValueId ordered(const Term& term, const Labels& labels) {
    Ints permutation;
    for (const char label : labels) permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
    return b_.transpose(term.value, permutation);
  }

  ValueId matrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
    Shape shape = {element_count(shape_of(rows)), element_count(shape_of(columns))};
    if (!batch.empty()) shape.insert(shape.begin(), element_count(shape_of(batch)));
    return b_.reshape(ordered(term, batch + rows + columns), shape);
  }

  // Takes the diagonal wherever a label repeats. With two axes of size n merged into one, that is every (n + 1)th
  // element.
  Term without_repeats(Term term) {
    for (size_t first = 0; first < term.labels.size(); ++first) {
      const char label = term.labels[first];
      for (size_t second = 0; (second = term.labels.find(label, first + 1)) != Labels::npos;) {
        const int64_t rank = b_.rank(term.value);
        const auto axis = static_cast<int64_t>(first);
        const ValueId adjacent = b_.transpose(term.value, moving_axis(rank, static_cast<int64_t>(second), axis + 1));
        term.labels.erase(second, 1);
        ops::Slice diagonal{Ints(rank - 1, 0), Ints(rank - 1, 1), shape_of(term.labels)};
        diagonal.steps[axis] = sizes_.at(label) + 1;
        Shape merged = diagonal.sizes;
        merged[axis] *= sizes_.at(label);
        term.value = b_.add(diagonal, {b_.reshape(adjacent, merged)});
      }
    }
    return term;
  }

  Builder& b_;
  std::map<char, int64_t> sizes_;
};

Results import_einsum(NodeView& node, Builder& b) {
  constexpr size_t kMostOperands = 64;
  require(node.input_count() <= kMostOperands, "it has more than {} operands, which is the limit", kMostOperands);
  const Equation equation = parse_equation(node.get<std::string>("equation"), node);
  Contraction contraction(b);
  // ONNX has no MatMul or ReduceSum of narrow integers. They wrap alike in int32.
  const DataType dtype = b.dtype(node.input());
  const bool is_narrow = is_integer(dtype) && size_of(dtype) < 4;
  std::vector<Term> terms;
  for (size_t index = 0; index < node.input_count(); ++index) {
    const ValueId x = is_narrow ? b.cast(node.input(index), DataType::kInt32) : node.input(index);
    terms.push_back(contraction.add_operand(x, equation.operands[index]));
  }
  while (terms.size() > 1) contraction.multiply_cheapest(terms, equation.result);
  return b.cast(contraction.spread(contraction.reduce(terms[0], equation.result), equation.result), dtype);
}

}  // namespace

void add_einsum_importer(Importers& table) { table["Einsum"] = import_einsum; }

}  // namespace npuc::frontend
