#include "core/ir/ops/movement.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/ir/ops/shuffle.h"
#include "core/support/checked.h"
#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

// Adds a Reshape even if the shape stays, so that the source node's name survives until the canonicalizer reports its
// removal.
ValueId reshaped(NodeView& node, Builder& b, Shape shape) {
  return b.add(ops::Reshape{std::move(shape)}, {node.input()});
}

Results import_dropout(NodeView& node, Builder& b) {
  node.ignore({"ratio", "seed", "is_test"});
  if (node.has_input(2) && node.constant_int(2, "training mode") != 0) {
    const bool drops = !node.has_input(1) || node.constant(1, "ratio").to_floats() != std::vector{0.0F};
    require(!drops, "it is in training mode, where it is random; export the model in evaluation mode");
  }
  Values results = {reshaped(node, b, node.shape())};
  if (node.has_output(1)) {
    results.push_back(b.filled(node.shape(), 1, node.opset() < 10 ? b.dtype(results[0]) : DataType::kBool));
  }
  return results;
}

Results import_reshape(NodeView& node, Builder& b) {
  const std::optional<Ints> given = node.attribute_or_input("shape", 1);
  if (!given) fail("it has no shape");
  Shape shape = *given;
  const bool zero_copies = !node.flag("allowzero");
  for (int64_t axis = 0; axis < std::min(std::ssize(shape), node.rank()); ++axis) {
    if (shape[axis] == 0 && zero_copies) shape[axis] = node.shape()[axis];
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    const int64_t others = element_count(shape);
    if (others <= 0 || element_count(node.shape()) % others != 0) {
      fail("{} cannot be reshaped to {}", to_string(node.shape()), to_string(*given));
    }
    *open = element_count(node.shape()) / others;
  }
  return reshaped(node, b, shape);
}

Results import_flatten(NodeView& node, Builder& b) {
  const int64_t axis = node.integer("axis", 1) == node.rank() ? node.rank() : node.axis(1);
  const std::span<const int64_t> shape = node.shape();
  return reshaped(node, b, {element_count(shape.first(axis)), element_count(shape.subspan(axis))});
}

Results import_squeeze(NodeView& node, Builder& b) {
  const Ints axes = normalized_axes(node.attribute_or_input("axes", 1).value_or(Ints{}), node.rank());
  Shape shape;
  for (int64_t axis = 0; axis < node.rank(); ++axis) {
    const int64_t size = node.shape()[axis];
    const bool dropped = axes.empty() ? size == 1 : std::find(axes.begin(), axes.end(), axis) != axes.end();
    require(!dropped || size == 1, "axis {} has size {} and cannot be squeezed", axis, size);
    if (!dropped) shape.push_back(size);
  }
  return reshaped(node, b, shape);
}

Results import_unsqueeze(NodeView& node, Builder& b) {
  const Ints given = node.attribute_or_input("axes", 1).value_or(Ints{});
  require(std::ssize(given) <= kMaxRank, "it adds {} axes; the limit on rank is {}", given.size(), kMaxRank);
  Ints axes = normalized_axes(given, node.rank() + std::ssize(given));
  std::sort(axes.begin(), axes.end());
  Shape shape = node.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(node, b, shape);
}

Results import_transpose(NodeView& node, Builder& b) {
  const Ints forward = identity_permutation(node.rank());
  const Ints permutation = node.ints("perm", Ints(forward.rbegin(), forward.rend()));
  return b.add(ops::Transpose{normalized_axes(permutation, node.rank())}, {node.input()});
}

Results import_concat(NodeView& node, Builder& b) {
  Values parts = node.inputs();
  // Empty operands are dropped, since PyTorch concatenates an empty tensor of any shape, and ONNX Runtime allows that.
  const auto is_empty = [&](ValueId part) { return b.elements(part) == 0; };
  if (!std::all_of(parts.begin(), parts.end(), is_empty)) std::erase_if(parts, is_empty);
  const int64_t axis = node.opset() < 4 ? node.integer("axis", 1) : node.get<int64_t>("axis");
  return b.add(ops::Concat{normalized_axis(axis, b.rank(parts[0]))}, parts);
}

Results import_split(NodeView& node, Builder& b) {
  const int64_t axis = node.axis(0);
  const int64_t length = node.shape()[axis];
  const auto count = static_cast<int64_t>(node.output_count());
  require(count > 0 && node.integer("num_outputs", count) == count, "num_outputs is not its number of outputs");
  Ints sizes = node.attribute_or_input("split", 1).value_or(Ints{});
  if (sizes.empty()) {
    for (int64_t part = 0, size = ceil_div(length, count); part < count; ++part) {
      sizes.push_back(std::clamp<int64_t>(length - part * size, 0, size));
    }
  }
  Values parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - begin) break;
    parts.push_back(b.add(ops::Slice::along(node.shape(), axis, begin, begin + size), {node.input()}));
    begin += size;
  }
  if (begin != length || parts.size() != sizes.size() || std::ssize(sizes) != count) {
    fail("the sizes {} do not split an axis of {} into {} parts", to_string(sizes), length, count);
  }
  return parts;
}

Results import_slice(NodeView& node, Builder& b) {
  const Ints starts = node.attribute_or_input("starts", 1).value_or(Ints{});
  const Ints ends = node.attribute_or_input("ends", 2).value_or(Ints{});
  const Ints axes = normalized_axes(
      node.attribute_or_input("axes", 3).value_or(identity_permutation(std::ssize(starts))), node.rank());
  const Ints steps = node.attribute_or_input("steps", 4).value_or(Ints(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends, axes and steps differ in length");

  ops::Slice slice{Ints(node.rank(), 0), Ints(node.rank(), 1), node.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t length = node.shape()[axes[i]];
    const int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    require(step != 0, "the step along axis {} is 0", axes[i]);
    if (length == 0) continue;
    const auto position = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + length : index, least, step > 0 ? length : length - 1);
    };
    const int64_t start = position(starts[i], 0);
    const int64_t distance = step > 0 ? position(ends[i], 0) - start : start - position(ends[i], -1);
    const int64_t size = ceil_div(std::max<int64_t>(distance, 0), std::abs(step));
    slice.starts[axes[i]] = size > 0 ? start : 0;
    slice.steps[axes[i]] = size > 1 ? step : 1;
    slice.sizes[axes[i]] = size;
  }
  return b.add(slice, {node.input()});
}

// Pads with a value that is known only at run time, or that a float cannot hold.
ValueId pad_by_joining(Builder& b, ValueId x, const ops::Pad& pad, ValueId value) {
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    Values parts;
    const auto add_border = [&](int64_t size) {
      Shape shape = b.shape(x);
      shape[axis] = size;
      if (size > 0) parts.push_back(b.expand(value, shape));
    };
    add_border(pad.begin[axis]);
    parts.push_back(x);
    add_border(pad.end[axis]);
    x = b.concat(parts, axis);
  }
  return x;
}

std::optional<float> exact_float(Builder& b, ValueId scalar) {
  const std::optional<Tensor> value = b.value_of(scalar);
  if (!value) return std::nullopt;
  const std::vector<float> real = value->to_floats();
  return Tensor::from_floats(value->type, real) == *value ? std::optional(real[0]) : std::nullopt;
}

// Negative amounts crop, and do so first.
ValueId crop_and_pad(Builder& b, ValueId x, ops::Pad pad, std::optional<ValueId> value = {}) {
  ops::Slice crop{Ints(b.rank(x), 0), Ints(b.rank(x), 1), b.shape(x)};
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    require(std::min(pad.begin[axis], pad.end[axis]) >= -kMaxElements, "it crops more than axis {} has", axis);
    crop.starts[axis] = std::max<int64_t>(-pad.begin[axis], 0);
    crop.sizes[axis] += std::min<int64_t>(pad.begin[axis], 0) + std::min<int64_t>(pad.end[axis], 0);
    pad.begin[axis] = std::max<int64_t>(pad.begin[axis], 0);
    pad.end[axis] = std::max<int64_t>(pad.end[axis], 0);
    if (crop.sizes[axis] < 0) {  // The crop reaches into the other side's padding.
      int64_t& other = pad.begin[axis] > 0 ? pad.begin[axis] : pad.end[axis];
      other += std::exchange(crop.sizes[axis], 0);
      require(other >= 0, "it crops more than axis {} has", axis);
    }
  }
  if (crop.sizes != b.shape(x)) {
    x = b.add(crop, {x});
    if (pad.begin == pad.end && pad.begin == Ints(b.rank(x), 0)) return x;
  }
  if (value && pad.mode == ops::Pad::Mode::kConstant) {
    const std::optional<float> known = exact_float(b, *value);
    if (!known) return pad_by_joining(b, x, pad, *value);
    pad.value = *known;
  }
  return b.add(pad, {x});
}

Results import_pad(NodeView& node, Builder& b) {
  const Ints pads = node.attribute_or_input("pads", 1).value_or(Ints{});
  const Ints axes =
      normalized_axes(node.attribute_or_input("axes", 3).value_or(identity_permutation(node.rank())), node.rank());
  require(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(), axes.size());
  ops::Pad pad{Ints(node.rank(), 0), Ints(node.rank(), 0), node.choice("mode", ops::Pad::Mode::kConstant),
               node.real("value", 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    pad.begin[axes[i]] = pads[i];
    pad.end[axes[i]] = pads[axes.size() + i];
  }
  const ValueId x = node.input();
  const bool has_value = node.has_input(2) && element_count(node.shape(2)) > 0;
  return crop_and_pad(b, x, pad, has_value ? std::optional(b.reshape(node.input(2), {})) : std::nullopt);
}

Results import_center_crop_pad(NodeView& node, Builder& b) {
  const Shape sizes = node.constant_ints(1, "shape");
  check_shape(sizes);
  const Ints axes = normalized_axes(node.ints("axes", identity_permutation(node.rank())), node.rank());
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  ops::Pad pad{Ints(node.rank(), 0), Ints(node.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t change = sizes[i] - node.shape()[axes[i]];
    pad.begin[axes[i]] = change / 2;
    pad.end[axes[i]] = change - change / 2;
  }
  return crop_and_pad(b, node.input(), pad);
}

Results import_tile(NodeView& node, Builder& b) {
  require(node.input_count() == 2, "it has {} inputs and needs 2", node.input_count());
  return b.add(ops::Tile{node.constant_ints(1, "repeats")}, {node.input()});
}

Results import_expand(NodeView& node, Builder& b) {
  const Shape shape = node.constant_ints(1, "shape");
  check_shape(shape);
  return b.add(ops::Expand{broadcast(node.shape(), shape)}, {node.input()});
}

Results import_trilu(NodeView& node, Builder& b) {
  const bool upper = node.flag("upper", true);
  const ValueId x = node.input();
  if (!node.has_input(1) || b.is_static(node.input(1))) {
    const int64_t diagonal = node.has_input(1) ? node.constant_int(1, "diagonal") : 0;
    return b.add(ops::Trilu{upper, std::clamp(diagonal, -kMaxElements, kMaxElements)}, {x});
  }
  require(b.rank(x) >= 2, "the input has rank {} and needs 2 or more", b.rank(x));
  const ValueId columns = b.positions(b.shape(x).back(), 1, 2);
  const ValueId offsets = b.binary(Builder::Kind::kSub, columns, b.positions(b.shape(x).end()[-2], 0, 2));
  const ValueId kept =
      b.binary(upper ? Builder::Kind::kGreaterEqual : Builder::Kind::kLessEqual, offsets, b.reshape(node.input(1), {}));
  return b.select(kept, x, b.scalar(0, b.dtype(x)));
}

Results import_depth_to_space(NodeView& node, Builder& b) {
  static constexpr auto kModes = std::to_array<std::string_view>({"DCR", "CRD"});
  return b.add(ops::DepthToSpace{node.get<int64_t>("blocksize"), node.choice("mode", kModes, 0) == 1}, {node.input()});
}

}  // namespace

void add_movement_importers(Importers& table) {
  table["Identity"] = [](NodeView& node, Builder& b) { return reshaped(node, b, node.shape()); };
  table["Dropout"] = import_dropout;
  table["Reshape"] = import_reshape;
  table["Flatten"] = import_flatten;
  table["Squeeze"] = import_squeeze;
  table["Unsqueeze"] = import_unsqueeze;
  table["Transpose"] = import_transpose;
  table["Concat"] = import_concat;
  table["Split"] = import_split;
  table["Slice"] = import_slice;
  table["Pad"] = import_pad;
  table["CenterCropPad"] = import_center_crop_pad;
  table["Tile"] = import_tile;
  table["Expand"] = import_expand;
  table["Trilu"] = table["com.microsoft.Trilu"] = import_trilu;
  table["DepthToSpace"] = import_depth_to_space;
  table["SpaceToDepth"] = [](NodeView& node, Builder& b) {
    return b.add(ops::SpaceToDepth{node.get<int64_t>("blocksize")}, {node.input()});
  };
}

}  // namespace npuc::frontend
