#include "core/ir/ops/reduction.h"

#include <algorithm>

#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

// Drops the reduced axes, which are in ascending order, unless the node keeps them.
ValueId apply_keepdims(NodeView& node, Builder& b, ValueId reduced, const Ints& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Shape shape = b.shape(reduced);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return b.reshape(reduced, shape);
}

Importer reduce(ops::Reduce::Kind kind) {
  return [kind](NodeView& node, Builder& b) -> Results {
    const bool none_means_none = node.flag("noop_with_empty_axes");
    Ints axes;
    if (!node.has_input(1) || element_count(node.shape(1)) > 0) {
      axes = node.attribute_or_input("axes", 1).value_or(Ints{});
    }
    if (axes.empty() && !none_means_none) axes = identity_permutation(node.rank());
    for (int64_t& axis : axes) axis = normalized_axis(axis, node.rank());
    std::sort(axes.begin(), axes.end());
    axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
    return apply_keepdims(node, b, b.add(ops::Reduce{kind, axes}, {node.input()}), axes);
  };
}

Importer arg_reduce(bool largest) {
  return [largest](NodeView& node, Builder& b) -> Results {
    const ops::ArgReduce op{node.axis(0), largest, node.flag("select_last_index")};
    return apply_keepdims(node, b, b.add(op, {node.input()}), {op.axis});
  };
}

Results import_top_k(NodeView& node, Builder& b) {
  node.ignore({"sorted"});  // With sorted=0 any order is valid, so the result is always sorted.
  const int64_t k = node.has_input(1) ? node.constant_int(1, "k") : node.get<int64_t>("k");
  return b.add_all(ops::TopK{node.axis(-1), k, node.flag("largest", true)}, {node.input()});
}

Results import_cum_sum(NodeView& node, Builder& b) {
  const int64_t axis = normalized_axis(node.constant_int(1, "axis"), node.rank());
  return b.add(ops::CumSum{axis, node.flag("exclusive"), node.flag("reverse")}, {node.input()});
}

struct Rows {
  ValueId value;
  int64_t axis;
};

// Before opset 13 these ops took all the axes from `axis` on as one.
Rows rows_of(Builder& b, ValueId x, int64_t axis, int64_t opset) {
  axis = normalized_axis(axis, b.rank(x));
  const std::span<const int64_t> shape = b.shape(x);
  if (opset >= 13 || element_count(shape.subspan(axis + 1)) == 1) return {x, axis};
  return {b.reshape(x, {element_count(shape.first(axis)), element_count(shape.subspan(axis))}), 1};
}

int64_t row_axis(NodeView& node) { return node.integer("axis", node.opset() < 13 ? 1 : -1); }

Importer softmax_importer(bool log) {
  return [log](NodeView& node, Builder& b) { return softmax(b, node.input(), row_axis(node), node.opset(), log); };
}

Results import_hardmax(NodeView& node, Builder& b) {
  const auto [x, axis] = rows_of(b, node.input(), row_axis(node), node.opset());
  const ValueId winners = b.add(ops::ArgReduce{axis}, {x});
  const ValueId is_winner = b.binary(Builder::Kind::kEqual, winners, b.positions(b.shape(x)[axis], axis, b.rank(x)));
  return b.reshape(b.cast(is_winner, b.dtype(x)), node.shape());
}

}  // namespace

ValueId softmax(Builder& b, ValueId x, int64_t axis, int64_t opset, bool log) {
  const Rows rows = rows_of(b, x, axis, opset);
  return b.reshape(b.add(ops::Softmax{rows.axis, log}, {rows.value}), b.shape(x));
}

void add_reduction_importers(Importers& table) {
  for (size_t index = 0; index < enum_names(ops::Reduce::Kind{}).size(); ++index) {
    const auto kind = static_cast<ops::Reduce::Kind>(index);
    table[std::string(name_of(kind))] = reduce(kind);
  }
  table["ArgMax"] = arg_reduce(true);
  table["ArgMin"] = arg_reduce(false);
  table["TopK"] = import_top_k;
  table["CumSum"] = import_cum_sum;
  table["Softmax"] = softmax_importer(false);
  table["LogSoftmax"] = softmax_importer(true);
  table["Hardmax"] = import_hardmax;
}

}  // namespace npuc::frontend
