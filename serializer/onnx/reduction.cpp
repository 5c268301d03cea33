// Reductions and normalizations.
#include "core/ir/ops/reduction.h"

#include "core/ir/ops/normalization.h"
#include "serializer/onnx/exporters.h"

namespace npuc::frontend {
namespace {

Names write_reduce(const ops::Reduce& op, GraphWriter& w) {
  const std::string op_type(op.label());
  if (!op.axes.empty()) return {w.emit(op_type, {w.input(), w.ints(op.axes)})};
  // Runtimes disagree on what noop_with_empty_axes does, so each element gets an axis of its own.
  const std::string column = w.emit("Unsqueeze", {w.input(), w.ints({0})});
  return {w.emit(op_type, {column, w.ints({0})}, {{"keepdims", int64_t{0}}})};
}

std::string as_index_type(GraphWriter& w, const std::string& indices, DataType dtype) {
  return dtype == DataType::kInt64 ? indices : w.cast(indices, dtype);
}

Names write_arg_reduce(const ops::ArgReduce& op, GraphWriter& w) {
  const Attributes attributes = {{"axis", op.axis}, {"select_last_index", as_int(op.last_index)}};
  return {as_index_type(w, w.emit(std::string(op.label()), w.inputs(), attributes), op.index_type)};
}

Names write_top_k(const ops::TopK& op, GraphWriter& w) {
  const Names results =
      w.emit_all("TopK", {w.input(), w.ints({op.k})}, 2, {{"axis", op.axis}, {"largest", as_int(op.largest)}});
  return {results[0], as_index_type(w, results[1], op.index_type)};
}

Names write_cum_sum(const ops::CumSum& op, GraphWriter& w) {
  return {w.emit("CumSum", {w.input(), w.constant(Tensor::of<int64_t>({}, {op.axis}))},
                 {{"exclusive", as_int(op.exclusive)}, {"reverse", as_int(op.reverse)}})};
}

Names write_softmax(const ops::Softmax& op, GraphWriter& w) {
  return {w.emit(std::string(op.label()), w.inputs(), {{"axis", op.axis}})};
}

Names write_batch_norm(const ops::BatchNorm& op, GraphWriter& w) {
  return {w.emit("BatchNormalization", w.inputs(), {{"epsilon", op.epsilon}})};
}

Names write_group_norm(const ops::GroupNorm& op, GraphWriter& w) {
  const Shape& shape = w.input_type().shape;
  const Attributes epsilon = {{"epsilon", op.epsilon}};
  if (shape.size() > 2 && op.groups == shape[1]) return {w.emit("InstanceNormalization", w.inputs(), epsilon)};
  if (shape.size() > 2 && !w.input_type().encoding && !w.output_type().encoding) {
    return {w.emit("GroupNormalization", w.inputs(), {epsilon[0], {"num_groups", op.groups}})};
  }
  // HTP refuses a quantized GroupNormalization. The parts are in float, since no encoding of theirs would be exact.
  const Shape grouped = {shape[0], op.groups, element_count(std::span(shape).subspan(1)) / op.groups};
  const std::string groups = write_inner_reshape(w, w.input(), w.input_type(), grouped);
  const auto each_group = [&](float value) { return w.floats(std::vector(op.groups, value)); };
  const std::string normalized = w.emit("InstanceNormalization", {groups, each_group(1), each_group(0)}, epsilon);
  Shape column(shape.size() - 1, 1);
  column[0] = shape[1];
  const auto parameter = [&](size_t index) {
    const Tensor* known = w.constant_input(index);
    return known != nullptr ? w.constant(Tensor::of(column, known->to_floats()))
                            : write_reshape(w, w.input(index), {shape[1]}, column);
  };
  const std::string scaled = w.emit("Mul", {write_reshape(w, normalized, grouped, shape), parameter(1)});
  return {w.emit("Add", {scaled, parameter(2)})};
}

Names write_layer_norm(const ops::LayerNorm& op, GraphWriter& w) {
  if (!op.rms) return {w.emit("LayerNormalization", w.inputs(), {{"axis", op.axis}, {"epsilon", op.epsilon}})};
  // RMSNormalization came with opset 23. These are the parts that exporters write and runtimes fuse.
  const Ints all = identity_permutation(w.input_type().rank());
  const std::string x = w.input();
  const std::string squares = w.emit("Pow", {x, w.scalar(2)});
  const std::string mean = w.emit("ReduceMean", {squares, w.ints({all.begin() + op.axis, all.end()})});
  const std::string root = w.emit("Sqrt", {w.emit("Add", {mean, w.scalar(op.epsilon)})});
  const std::string scaled = w.emit("Mul", {w.emit("Div", {x, root}), w.input(1)});
  return {w.input_count() > 2 ? w.emit("Add", {scaled, w.input(2)}) : scaled};
}

Names write_lp_norm(const ops::LpNorm& op, GraphWriter& w) {
  return {w.emit("LpNormalization", w.inputs(), {{"axis", op.axis}, {"p", op.p}})};
}

Names write_lrn(const ops::Lrn& op, GraphWriter& w) {
  return {w.emit("LRN", w.inputs(), {{"size", op.size}, {"alpha", op.alpha}, {"beta", op.beta}, {"bias", op.bias}})};
}

}  // namespace

void add_reduction_exporters(Exporters& table) {
  table.add(write_reduce);
  table.add(write_arg_reduce);
  table.add(write_top_k);
  table.add(write_cum_sum);
  table.add(write_softmax);
  table.add(write_batch_norm);
  table.add(write_group_norm);
  table.add(write_layer_norm);
  table.add(write_lp_norm);
  table.add(write_lrn);
}

}  // namespace npuc::frontend
