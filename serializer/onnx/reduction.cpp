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
  const Attributes attributes = {epsilon[0], {"num_groups", op.groups}};
  if (shape.size() > 2) return {w.emit("GroupNormalization", w.inputs(), attributes)};

  const Shape line = {shape[0], shape[1], 1};  // ONNX needs a spatial axis.
  const Names inputs = {write_inner_reshape(w, w.input(), w.input_type(), line), w.input(1), w.input(2)};
  return {write_reshape(w, w.emit("GroupNormalization", inputs, attributes), line, shape)};
}

Names write_layer_norm(const ops::LayerNorm& op, GraphWriter& w) {
  const Attributes attributes = {{"axis", op.axis}, {"epsilon", op.epsilon}};
  if (!op.rms) return {w.emit("LayerNormalization", w.inputs(), attributes)};
  const std::string scaled = w.emit("RMSNormalization", {w.input(), w.input(1)}, attributes);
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
