#pragma once

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/ir/graph.h"
#include "core/ir/ops/elementwise.h"

namespace npuc::frontend {

using Values = std::vector<ValueId>;

// Adds the IR nodes for one ONNX node after another. An op on plain (unencoded) constants is folded to a constant,
// unless that would be huge. Every value that goes in or comes out is plain, except what quantize() gives.
class Builder {
 public:
  using Kind = ops::Binary::Kind;

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  void limit_room(int64_t bytes) { room_ = std::min(room_, bytes); }
  void set_source(const std::string& name) { sources_ = {name}; }

  const Shape& shape(ValueId x) const { return graph_.shape(x); }
  int64_t rank(ValueId x) const { return graph_.type(x).rank(); }
  int64_t elements(ValueId x) const { return graph_.type(x).elements(); }
  DataType dtype(ValueId x) const { return graph_.type(x).dtype; }

  ValueId add(const Op& op, Values inputs) { return add_all(op, std::move(inputs))[0]; }
  Values add_all(const Op& op, Values inputs);

  ValueId constant(Tensor tensor);
  ValueId weight(Tensor tensor);  // A constant from the file. Its size adds to the budget for folding.
  ValueId scalar(double value, DataType dtype = DataType::kFloat32);
  ValueId integer(int64_t value) { return constant(Tensor::of<int64_t>({}, {value})); }
  ValueId filled(const Shape& shape, double value, DataType dtype = DataType::kFloat32);

  // Whether only constants lead to the value, folded or not.
  bool is_static(ValueId x) const { return index_of(x) < is_static_.size() && is_static_[index_of(x)]; }

  // The contents of a static value, computed through Q/DQ. Fails if they are huge.
  std::optional<Tensor> value_of(ValueId x);

  // Quantization

  ValueId quantize(ValueId real, const Encoding& encoding);
  ValueId dequantize(ValueId integers, const Encoding& encoding);
  ValueId as_integers(ValueId x);  // The stored integers of an encoded value; any other as it is.
  std::optional<ValueId> encoded_behind(ValueId integers) const;  // Undoes as_integers().

  // Shorthands. Those that would change nothing add nothing.

  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& permutation);
  ValueId expand(ValueId x, const Shape& shape);
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end);
  ValueId resize_axis(ValueId x, int64_t axis, int64_t size);  // Cuts the end off, or adds zeros to it.
  ValueId concat(Values parts, int64_t axis);
  ValueId cast(ValueId x, DataType to);
  ValueId scaled(ValueId x, double factor);
  ValueId unary(ops::Unary::Kind kind, ValueId x) { return add(ops::Unary{kind}, {x}); }
  ValueId binary(Kind kind, ValueId a, ValueId b) { return add(ops::Binary{kind}, {a, b}); }
  ValueId binary(Kind kind, ValueId a, double b) { return binary(kind, a, scalar(b, dtype(a))); }
  ValueId select(ValueId condition, ValueId a, ValueId b) { return add(ops::Select{}, {condition, a, b}); }

  // 0, 1, 2... as int64, along one axis of a tensor of this rank.
  ValueId positions(int64_t count, int64_t axis = 0, int64_t rank = 1);

  // Charges a constant that the importer must generate to the budget for folding. Fails if it is too large.
  void reserve(const TensorType& type);

 private:
  Values append(const Op& op, Values inputs, const std::optional<Encoding>& encoding = {});
  std::optional<Values> fold(const Op& op, const Values& inputs);
  std::optional<ValueId> move_encoded(const Op& op, const Values& inputs);
  bool take_room(const Op& op, const Signature& signature);
  void mark_static(ValueId x);

  Graph graph_;
  Sources sources_;
  std::vector<bool> is_static_;
  std::unordered_map<ValueId, Tensor> computed_;
  int64_t room_ = int64_t{1} << 28;  // Bytes that folding may still make.
};

}  // namespace npuc::frontend
