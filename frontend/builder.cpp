#include "frontend/builder.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "core/support/sharing.h"
#include "core/support/text.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::frontend {
namespace {

constexpr size_t kMaxNodes = 2'000'000;

// A result of folding may have this many bytes, or a multiple of its operands' bytes.
constexpr int64_t kLargestFolded = int64_t{1} << 26;
constexpr int64_t kLargestGrowth = 8;
constexpr int64_t kMostMultiplyAdds = int64_t{1} << 28;

int64_t total_bytes(const Types& types) {
  int64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

// Whether the op can be folded. The kernels have no channels-first form, and an STFT's work is out of proportion to its
// size.
bool can_evaluate(const Op& op) { return !op.is_layout_bound() && !op.is<ops::Stft>(); }

}  // namespace

void Builder::mark_static(ValueId x) {
  is_static_.resize(graph_.value_count());
  is_static_[index_of(x)] = true;
}

ValueId Builder::constant(Tensor tensor) {
  const ValueId x = graph_.add_constant({std::move(tensor.type), deduplicated(tensor.data)});
  mark_static(x);
  return x;
}

ValueId Builder::weight(Tensor tensor) {
  room_ += kLargestGrowth * static_cast<int64_t>(tensor.data.size());
  return constant(std::move(tensor));
}

ValueId Builder::scalar(double value, DataType dtype) {
  if (dtype == DataType::kFloat64) return constant(Tensor::of<double>({}, {value}));
  const auto real = static_cast<float>(value);
  return constant(Tensor::from_floats({dtype, {}}, {&real, 1}));
}

ValueId Builder::filled(const Shape& shape, double value, DataType dtype) {
  return expand(scalar(value, dtype), shape);
}

ValueId Builder::positions(int64_t count, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  reserve({DataType::kInt64, shape});
  return constant(Tensor::of(shape, identity_permutation(count)));
}

void Builder::reserve(const TensorType& type) {
  type.check();
  if (type.bytes() > std::min(kLargestFolded, room_)) {
    fail("it needs a constant of {}, more than the importer will make", format_bytes(type.bytes()));
  }
  room_ -= type.bytes();
}

bool Builder::take_room(const Op& op, const Signature& signature) {
  const int64_t bytes = total_bytes(signature.outputs);
  const int64_t most = std::min(room_, std::max(kLargestFolded, kLargestGrowth * total_bytes(signature.inputs)));
  if (bytes > most || ops::multiply_adds(op, signature) > kMostMultiplyAdds) return false;
  room_ -= bytes;
  return true;
}

Values Builder::append(const Op& op, Values inputs, const std::optional<Encoding>& encoding) {
  require(graph_.node_count() < kMaxNodes, "the model expands to more than {} ops, which is the limit", kMaxNodes);
  const bool all_static = std::all_of(inputs.begin(), inputs.end(), [&](ValueId x) { return is_static(x); });
  const Node& node = graph_.add_node(op, std::move(inputs), sources_, {&encoding, 1});
  if (all_static && can_evaluate(op)) {
    for (const ValueId output : node.outputs) mark_static(output);
  }
  return node.outputs;
}

std::optional<Values> Builder::fold(const Op& op, const Values& inputs) {
  const auto is_constant = [&](ValueId x) { return graph_.constant(x) != nullptr; };
  if (!can_evaluate(op) || !std::all_of(inputs.begin(), inputs.end(), is_constant)) return std::nullopt;
  std::vector<Tensor> tensors;
  Signature signature;
  for (const ValueId input : inputs) {
    tensors.push_back(*graph_.constant(input));
    signature.inputs.push_back(graph_.type(input));
  }
  signature.outputs = output_types(op, signature.inputs, {});
  if (op.is<ops::Reshape>()) return Values{constant({signature.outputs[0], tensors[0].data})};
  if (!take_room(op, signature)) return std::nullopt;
  Values results;
  for (Tensor& result : kernels::evaluate(op, tensors, signature.outputs))
    results.push_back(constant(std::move(result)));
  return results;
}

// A QOperator model pools and reshapes the stored integers. That is DQ, op, Q with one encoding.
std::optional<ValueId> Builder::move_encoded(const Op& op, const Values& inputs) {
  const std::optional<ValueId> first = inputs.empty() ? std::nullopt : encoded_behind(inputs[0]);
  if (!first) return std::nullopt;
  const std::optional<Encoding> encoding = graph_.encoding(*first);
  if (!encoding || !encoding->is_per_tensor() || !encoding->round_trips()) return std::nullopt;

  Op on_reals = op;
  if (const auto* pad = op.get_if<ops::Pad>()) {
    const auto stored = static_cast<int64_t>(pad->value);
    if (stored < encoding->min() || stored > encoding->max()) return std::nullopt;
    const float value = pad->mode == ops::Pad::Mode::kConstant ? encoding->dequantize(static_cast<int32_t>(stored)) : 0;
    on_reals = ops::Pad{pad->begin, pad->end, pad->mode, value};
  } else {
    const auto* resize = op.get_if<ops::Resize>();
    const bool writes_zeros = op.is<ops::Trilu>() || (resize != nullptr && !resize->crop_begin.empty());
    if (!op.selects_values() || writes_zeros) return std::nullopt;
  }

  Values reals = inputs;
  for (ValueId& input : std::span(reals).first(op.all_inputs_alike() ? reals.size() : 1)) {
    if (dtype(input) != encoding->dtype) return std::nullopt;
    const std::optional<ValueId> encoded = encoded_behind(input);
    if (!encoded || graph_.encoding(*encoded) != encoding) return std::nullopt;
    input = dequantize(input, *encoding);
  }
  return as_integers(quantize(append(on_reals, std::move(reals))[0], *encoding));
}

Values Builder::add_all(const Op& op, Values inputs) {
  if (std::optional<Values> folded = fold(op, inputs)) return std::move(*folded);
  if (const std::optional<ValueId> moved = move_encoded(op, inputs)) return {*moved};
  return append(op, std::move(inputs));
}

std::optional<Tensor> Builder::value_of(ValueId x) {
  if (!is_static(x)) return std::nullopt;
  const auto known = [&](ValueId id) {
    const auto found = computed_.find(id);
    return found != computed_.end() ? &found->second : graph_.constant(id);
  };
  Values pending = {x};
  while (!pending.empty()) {
    if (known(pending.back()) != nullptr) {
      pending.pop_back();
      continue;
    }
    const Node& node = *graph_.producer(pending.back());
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      if (const Tensor* tensor = known(input)) {
        inputs.push_back(*tensor);
      } else {
        pending.push_back(input);
      }
    }
    if (inputs.size() < node.inputs.size()) continue;
    const Signature signature = graph_.signature(node);
    if (!take_room(node.op, signature)) fail("it needs the value of {}, which is too large to compute", describe(node));
    std::vector<Tensor> results = kernels::evaluate(node.op, inputs, signature.outputs);
    for (size_t i = 0; i < results.size(); ++i) computed_[node.output(i)] = std::move(results[i]);
  }
  return *known(x);
}

ValueId Builder::quantize(ValueId real, const Encoding& encoding) {
  return append(ops::Convert{}, {real}, encoding)[0];
}

ValueId Builder::dequantize(ValueId integers, const Encoding& encoding) {
  ValueId encoded = encoded_behind(integers).value_or(integers);
  require(dtype(encoded) == encoding.dtype, "the data is {} and its zero point is {}", name_of(dtype(encoded)),
          name_of(encoding.dtype));
  if (const Tensor* stored = graph_.constant(encoded)) {
    encoded = constant({stored->type.encoded_as(encoding), stored->data});
    graph_.set_value_name(encoded, graph_.value_name(integers));
    for (const Origin& origin : graph_.origins(integers)) graph_.add_origin(encoded, origin);
  } else if (graph_.encoding(encoded) != encoding) {
    encoded = append(ops::Reinterpret{}, {encoded}, encoding)[0];
  }
  return append(ops::Convert{}, {encoded})[0];
}

ValueId Builder::as_integers(ValueId x) { return graph_.encoding(x) ? append(ops::Reinterpret{}, {x})[0] : x; }

std::optional<ValueId> Builder::encoded_behind(ValueId integers) const {
  const Node* view = graph_.producer_if<ops::Reinterpret>(integers);
  return view != nullptr && graph_.encoding(view->input()) ? std::optional(view->input()) : std::nullopt;
}

ValueId Builder::reshape(ValueId x, const Shape& shape) {
  return shape == graph_.shape(x) ? x : add(ops::Reshape{shape}, {x});
}

ValueId Builder::transpose(ValueId x, const Ints& permutation) {
  return permutation == identity_permutation(rank(x)) ? x : add(ops::Transpose{permutation}, {x});
}

ValueId Builder::expand(ValueId x, const Shape& shape) {
  return shape == graph_.shape(x) ? x : add(ops::Expand{shape}, {x});
}

ValueId Builder::slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
  require(axis >= 0 && axis < rank(x), "a tensor of rank {} has no axis {}", rank(x), axis);
  return begin == 0 && end == shape(x)[axis] ? x : add(ops::Slice::along(shape(x), axis, begin, end), {x});
}

ValueId Builder::resize_axis(ValueId x, int64_t axis, int64_t size) {
  if (size <= shape(x)[axis]) return slice(x, axis, 0, size);
  ops::Pad pad{Ints(rank(x), 0), Ints(rank(x), 0)};
  pad.end[axis] = size - shape(x)[axis];
  return add(pad, {x});
}

ValueId Builder::concat(Values parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : add(ops::Concat{axis}, std::move(parts));
}

ValueId Builder::cast(ValueId x, DataType to) { return dtype(x) == to ? x : add(ops::Cast{to}, {x}); }

ValueId Builder::scaled(ValueId x, double factor) { return factor == 1 ? x : binary(Kind::kMul, x, factor); }

}  // namespace npuc::frontend
