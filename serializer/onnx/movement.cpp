#include "core/ir/ops/movement.h"

#include <algorithm>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/shuffle.h"
#include "serializer/onnx/exporters.h"

namespace npuc::frontend {
namespace {

// The axes of size 1 whose removal from `longer` gives `shorter`, if there are such.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

Names write_reshape_op(const ops::Reshape& op, GraphWriter& w) {
  // A Reshape that changes nothing is still written as a copy, or the tensor's name would be lost.
  if (w.input_type() == w.output_type() && !w.input_type().encoding) return {w.copy(w.input(), w.input_type())};
  return {write_reshape(w, w.input(), w.input_type().shape, op.shape)};
}

Names write_transpose(const ops::Transpose& op, GraphWriter& w) {
  if (op.permutation.empty()) return {w.input()};
  return {w.emit("Transpose", w.inputs(), {{"perm", op.permutation}})};
}

Names write_concat(const ops::Concat& op, GraphWriter& w) {
  return {w.emit("Concat", w.inputs(), {{"axis", op.axis}})};
}

Names write_slice(const ops::Slice& op, GraphWriter& w) {
  const Shape& shape = w.input_type().shape;
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t size = op.sizes[axis];
    const int64_t step = size > 1 ? op.steps[axis] : 1;
    if (size == shape[axis] && step == 1) continue;
    const int64_t start = size > 0 ? op.starts[axis] : 0;
    const int64_t end = start + (size - 1) * step + (step > 0 ? 1 : -1);
    starts.push_back(start);
    ends.push_back(end < 0 ? -shape[axis] - 1 : end);  // An end of -1 would mean the last element.
    axes.push_back(axis);
    steps.push_back(step);
  }
  if (axes.empty()) return {w.input()};
  return {w.emit("Slice", {w.input(), w.ints(starts), w.ints(ends), w.ints(axes), w.ints(steps)})};
}

Names write_pad(const ops::Pad& op, GraphWriter& w) {
  if (op.begin.empty()) return {w.input()};
  Names inputs = {w.input(), w.ints(joined(op.begin, op.end))};
  if (op.mode == ops::Pad::Mode::kConstant && op.value != 0) {
    const TensorType& output = w.output_type();
    const bool is_encoded = output.encoding && output.encoding->is_per_tensor() && output.encoding->round_trips();
    const TensorType type =
        is_encoded ? TensorType{output.dtype, {}, output.encoding} : TensorType{output.real().dtype};
    inputs.push_back(w.constant(Tensor::from_floats(type, {&op.value, 1})));
  }
  return {w.emit("Pad", inputs, {{"mode", std::string(name_of(op.mode))}})};
}

Names write_tile(const ops::Tile& op, GraphWriter& w) { return {w.emit("Tile", {w.input(), w.ints(op.repeats)})}; }

Names write_expand(const ops::Expand& op, GraphWriter& w) { return {w.emit("Expand", {w.input(), w.ints(op.shape)})}; }

Names write_trilu(const ops::Trilu& op, GraphWriter& w) {
  return {
      w.emit("Trilu", {w.input(), w.constant(Tensor::of<int64_t>({}, {op.diagonal}))}, {{"upper", as_int(op.upper)}})};
}

Names write_depth_to_space(const ops::DepthToSpace& op, GraphWriter& w) {
  const std::string mode = op.depth_first ? "CRD" : "DCR";
  return {w.emit("DepthToSpace", w.inputs(), {{"blocksize", op.block}, {"mode", mode}})};
}

Names write_space_to_depth(const ops::SpaceToDepth& op, GraphWriter& w) {
  return {w.emit("SpaceToDepth", w.inputs(), {{"blocksize", op.block}})};
}

Names write_channel_shuffle(const ops::ChannelShuffle& op, GraphWriter& w) {
  TensorType type = w.input_type();
  if (type.encoding && !type.encoding->is_per_tensor()) type = type.real();
  Shape split = type.shape;
  split[1] /= op.groups;
  split.insert(split.begin() + 1, op.groups);
  const Ints permutation = moving_axis(std::ssize(split), 1, 2);
  const std::string groups = write_inner_reshape(w, w.input(), type, split);
  const std::string swapped = write_inner_transpose(w, groups, {type.dtype, split, type.encoding}, permutation);
  return {write_reshape(w, swapped, permuted(split, permutation), type.shape)};
}

Names write_gather(const ops::Gather& op, GraphWriter& w) {
  return {w.emit("Gather", w.inputs(), {{"axis", op.axis}})};
}

Names write_gather_elements(const ops::GatherElements& op, GraphWriter& w) {
  return {w.emit("GatherElements", w.inputs(), {{"axis", op.axis}})};
}

Names inputs_with_int64_indices(GraphWriter& w) {
  Names inputs = w.inputs();
  if (w.input_type(1).dtype != DataType::kInt64) inputs[1] = w.cast(inputs[1], DataType::kInt64);
  return inputs;
}

Names write_gather_nd(const ops::GatherNd& op, GraphWriter& w) {
  return {w.emit("GatherND", inputs_with_int64_indices(w), {{"batch_dims", op.batch_dims}})};
}

Names write_scatter_elements(const ops::ScatterElements& op, GraphWriter& w) {
  return {
      w.emit("ScatterElements", w.inputs(), {{"axis", op.axis}, {"reduction", std::string(name_of(op.reduction))}})};
}

Names write_scatter_nd(const ops::ScatterNd& op, GraphWriter& w) {
  return {w.emit("ScatterND", inputs_with_int64_indices(w), {{"reduction", std::string(name_of(op.reduction))}})};
}

Names write_one_hot(const ops::OneHot& op, GraphWriter& w) {
  const std::string indices =
      w.input_type().dtype == DataType::kInt64 ? w.input() : w.cast(w.input(), DataType::kInt64);
  const std::string depth = w.constant(Tensor::of<int64_t>({}, {op.depth}));
  return {w.emit("OneHot", {indices, depth, w.input(1)}, {{"axis", op.axis}})};
}

}  // namespace

std::string write_reshape(GraphWriter& w, const std::string& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  if (const std::optional<Ints> axes = extra_unit_axes(to, from)) return w.emit("Unsqueeze", {x, w.ints(*axes)});
  if (const std::optional<Ints> axes = extra_unit_axes(from, to)) return w.emit("Squeeze", {x, w.ints(*axes)});
  return w.emit("Reshape", {x, w.ints(to)},
                element_count(to) == 0 ? Attributes{{"allowzero", int64_t{1}}} : Attributes{});
}

std::string write_inner_reshape(GraphWriter& w, const std::string& x, const TensorType& type, const Shape& to) {
  if (type.shape == to) return x;
  const std::string result = write_reshape(w, x, type.shape, to);
  if (!type.encoding || !type.encoding->round_trips()) return result;
  return w.requantize(result, {type.dtype, to, reshaped(*type.encoding, type.shape, to)});
}

std::string write_inner_transpose(GraphWriter& w, const std::string& x, const TensorType& type,
                                  const Ints& permutation) {
  const std::string result = w.emit("Transpose", {x}, {{"perm", permutation}});
  if (!type.encoding || !type.encoding->round_trips()) return result;
  return w.requantize(
      result, {type.dtype, permuted(type.shape, permutation), transposed(*type.encoding, type.shape, permutation)});
}

void add_movement_exporters(Exporters& table) {
  table.add(write_reshape_op);
  table.add(write_transpose);
  table.add(write_concat);
  table.add(write_slice);
  table.add(write_pad);
  table.add(write_tile);
  table.add(write_expand);
  table.add(write_trilu);
  table.add(write_depth_to_space);
  table.add(write_space_to_depth);
  table.add(write_channel_shuffle);
  table.add(write_gather);
  table.add(write_gather_elements);
  table.add(write_gather_nd);
  table.add(write_scatter_elements);
  table.add(write_scatter_nd);
  table.add(write_one_hot);
}

}  // namespace npuc::frontend
