// Ops that make a tensor from nothing but attributes and shapes, and those whose shape depends on data.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ir/ops/indexing.h"
#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;
using TensorAttribute = std::shared_ptr<const StoredTensor>;

ValueId int64_vector(Builder& b, const Ints& values) { return b.constant(Tensor::of({std::ssize(values)}, values)); }

Results import_constant(NodeView& node, Builder& b) {
  if (const auto tensor = node.find<TensorAttribute>("value")) return {b.weight(decode(**tensor)), (*tensor)->type};
  if (const auto real = node.find<float>("value_float")) return b.scalar(*real);
  if (const auto integer = node.find<int64_t>("value_int")) return b.constant(Tensor::of<int64_t>({}, {*integer}));
  if (const auto integers = node.find<Ints>("value_ints")) return int64_vector(b, *integers);
  const auto reals = node.find<std::vector<float>>("value_floats");
  if (!reals) fail("strings and sparse tensors are not supported");
  return b.constant(Tensor::of({std::ssize(*reals)}, *reals));
}

Results import_constant_of_shape(NodeView& node, Builder& b) {
  const Shape shape = node.constant_ints(0, "shape");
  const auto value = node.find<TensorAttribute>("value");
  if (!value) return {b.filled(shape, 0), ElementType::kFloat32};
  const ValueId fill = b.cast(b.reshape(b.constant(decode(**value)), {}), computed_as((*value)->type));
  return {b.expand(fill, shape), (*value)->type};
}

Results import_shape(NodeView& node, Builder& b) {
  const auto bound = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + node.rank() : index, 0, node.rank());
  };
  const int64_t start = bound(node.integer("start", 0));
  const int64_t end = std::max(start, bound(node.integer("end", node.rank())));
  return int64_vector(b, Ints(node.shape().begin() + start, node.shape().begin() + end));
}

Results import_size(NodeView& node, Builder& b) {
  return b.constant(Tensor::of<int64_t>({}, {element_count(node.shape())}));
}

Results import_range(NodeView& node, Builder& b) {
  node.ignore({"stash_type"});
  const auto operand = [&](size_t index) -> long double {
    const Tensor tensor = node.constant(index, "length");
    require(tensor.type.elements() == 1, "input {} must be a scalar", index);
    if (tensor.type.dtype == DataType::kFloat64) return tensor.values<double>()[0];
    if (tensor.type.dtype == DataType::kFloat32) return tensor.values<float>()[0];
    return tensor.to_integers()[0];
  };
  const DataType dtype = b.dtype(node.input(0));
  long double steps = (operand(1) - operand(0)) / operand(2);
  // The specification's example divides in the operands' own precision, so 0 to 0.3 by 0.1 has three elements.
  if (dtype == DataType::kFloat32) steps = static_cast<float>(operand(1) - operand(0)) / static_cast<float>(operand(2));
  if (dtype == DataType::kFloat64) steps = static_cast<double>(steps);
  require(std::isfinite(steps) && steps <= kMaxElements, "its step is 0, or far too small for its bounds");
  const ValueId counter = b.cast(b.positions(static_cast<int64_t>(std::max(std::ceil(steps), 0.0L))), dtype);
  return b.binary(Kind::kAdd, b.binary(Kind::kMul, counter, b.reshape(node.input(2), {})),
                  b.reshape(node.input(0), {}));
}

Results import_eye_like(NodeView& node, Builder& b) {
  require(node.rank() == 2, "the input has rank {} and needs 2", node.rank());
  const ElementType type = node.element_type("dtype", node.type());
  const ValueId offsets = b.binary(Kind::kSub, b.positions(node.shape()[1], 1, 2), b.positions(node.shape()[0], 0, 2));
  const ValueId diagonal = int64_vector(b, {node.integer("k", 0)});
  return {b.cast(b.binary(Kind::kEqual, offsets, diagonal), computed_as(type)), type};
}

// a0 - a1 cos(t) + a2 cos(2t)
Importer cosine_window(double a0, double a1, double a2) {
  return [=](NodeView& node, Builder& b) -> Results {
    const int64_t size = node.constant_int(0, "size");
    b.reserve({DataType::kFloat64, {size}});
    const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
    std::vector<double> values(size);
    for (int64_t i = 0; i < size; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      values[i] = a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
    }
    const ElementType type = node.element_type("output_datatype", ElementType::kFloat32);
    return {b.cast(b.constant(Tensor::of({size}, values)), computed_as(type)), type};
  };
}

Results import_hamming_window(NodeView& node, Builder& b) {
  if (node.opset() < 29) return cosine_window(25.0 / 46, 21.0 / 46, 0)(node, b);
  const float alpha = node.real("alpha", 0.54F);
  return cosine_window(alpha, node.real("beta", 0.46F), 0)(node, b);
}

// The offsets of the true elements of an operand that decides a shape.
Ints true_offsets(NodeView& node, Builder& b, size_t index) {
  const ValueId truths = b.cast(b.constant(node.constant(index, "size")), DataType::kBool);
  const std::optional<Tensor> tensor = b.value_of(truths);
  Ints offsets;
  const std::span<const bool> values = tensor ? tensor->values<bool>() : std::span<const bool>();
  for (int64_t offset = 0; offset < std::ssize(values); ++offset) {
    if (values[offset]) offsets.push_back(offset);
  }
  return offsets;
}

Results import_non_zero(NodeView& node, Builder& b) {
  const Ints offsets = true_offsets(node, b, 0);
  const Shape shape = {node.rank(), std::ssize(offsets)};
  b.reserve({DataType::kInt64, shape});
  const Ints strides = strides_of(node.shape());
  Ints indices;
  for (int64_t axis = 0; axis < node.rank(); ++axis) {
    for (const int64_t offset : offsets) indices.push_back(offset / strides[axis] % node.shape()[axis]);
  }
  return b.constant(Tensor::of(shape, indices));
}

Results import_compress(NodeView& node, Builder& b) {
  const ValueId indices = int64_vector(b, true_offsets(node, b, 1));
  if (node.find<int64_t>("axis")) return b.add(ops::Gather{node.axis(0)}, {node.input(), indices});
  return b.add(ops::Gather{0}, {b.reshape(node.input(), {element_count(node.shape())}), indices});
}

// Imports a random op as a new graph input. The model will be refused, but this lets the import go on and find any
// other obstacles.
Importer noise(bool is_like_input) {
  return [is_like_input](NodeView& node, Builder& b) {
    node.ignore({"mean", "scale", "low", "high", "seed"});
    require(node.has_output(0), "it has no output");
    const ElementType type = node.element_type("dtype", is_like_input ? node.type() : ElementType::kFloat32);
    const Shape shape = is_like_input ? node.shape() : node.get<Ints>("shape");
    Results results(b.graph().add_input(node.output_name(0), {computed_as(type), shape}), type);
    results.is_noise = true;
    return results;
  };
}

Importer data_dependent(const char* why) {
  return [why](NodeView& /*unused*/, Builder& /*unused*/) -> Results { throw DataDependent(why); };
}

}  // namespace

void add_constant_importers(Importers& table) {
  table["Constant"] = import_constant;
  table["ConstantOfShape"] = import_constant_of_shape;
  table["Shape"] = import_shape;
  table["Size"] = import_size;
  table["Range"] = import_range;
  table["EyeLike"] = import_eye_like;
  table["HannWindow"] = cosine_window(0.5, 0.5, 0);
  table["HammingWindow"] = import_hamming_window;
  table["BlackmanWindow"] = cosine_window(0.42, 0.5, 0.08);
  table["NonZero"] = import_non_zero;
  table["Compress"] = import_compress;
  table["NonMaxSuppression"] = data_dependent("keeps a number of boxes that depends on the data");
  table["Unique"] = data_dependent("keeps a number of elements that depends on the data");
  table["RandomNormal"] = table["RandomUniform"] = noise(false);
  table["RandomNormalLike"] = table["RandomUniformLike"] = table["Bernoulli"] = noise(true);
}

}  // namespace npuc::frontend
