#include "delegate/workarounds/parts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"

namespace npuc::workarounds {
namespace {

bool is_view_or_slice(const Op& op) { return op.is<ops::Reshape>() || op.is<ops::Transpose>() || op.is<ops::Slice>(); }

}  // namespace

bool is_binary(const Node* node, Kind kind) {
  const auto* binary = node != nullptr ? node->op.get_if<ops::Binary>() : nullptr;
  return binary != nullptr && binary->kind == kind;
}

bool is_unary(const Node* node, ops::Unary::Kind kind) {
  const auto* unary = node != nullptr ? node->op.get_if<ops::Unary>() : nullptr;
  return unary != nullptr && unary->kind == kind;
}

ValueId behind_views(const Graph& graph, ValueId value) {
  while (graph.producer(value) != nullptr && is_view_or_slice(graph.producer(value)->op))
    value = graph.producer(value)->input();
  return value;
}

std::vector<const Node*> readers_past_views(const Graph& graph, ValueId value) {
  std::vector<const Node*> readers;
  std::vector<ValueId> pending = {value};
  while (!pending.empty()) {
    const ValueId next = pending.back();
    pending.pop_back();
    for (const Use use : graph.uses(next)) {
      const Node& reader = graph.node(use.node);
      if (is_view_or_slice(reader.op)) {
        pending.push_back(reader.output());
      } else {
        readers.push_back(&reader);
      }
    }
  }
  return readers;
}

ops::Bounds real_range(const Encoding& encoding) {
  return {encoding.dequantize(static_cast<int32_t>(encoding.min())),
          encoding.dequantize(static_cast<int32_t>(encoding.max()))};
}

float real_peak(const Encoding& encoding) { return std::max(-real_range(encoding).min, real_range(encoding).max); }

Shape around_axis(const Shape& shape, int64_t axis) {
  return {element_count(std::span(shape).first(axis)), shape[axis], element_count(std::span(shape).subspan(axis + 1))};
}

ValueId add_binary(Patch& patch, Kind kind, ValueId a, ValueId b, const std::optional<Encoding>& encoding) {
  return patch.add(ops::Binary{kind}, {a, b}, encoding);
}

ValueId add_scalar(Patch& patch, float value, const std::optional<Encoding>& encoding) {
  return patch.constant(Tensor::from_floats(TensorType{}.encoded_as(encoding), {&value, 1}));
}

ValueId add_scalar(Patch& patch, int64_t value, DataType dtype) {
  return patch.constant(Tensor::from_integers({dtype, {}}, {&value, 1}));
}

ValueId add_spatial_pad(Patch& patch, ValueId value, const ops::Window& window) {
  ops::Pad pad{window.pads_begin, window.pads_end};
  pad.begin.insert(pad.begin.begin(), 2, 0);
  pad.end.insert(pad.end.begin(), 2, 0);
  return patch.add(pad, {value}, patch.type(value).encoding);
}

ValueId narrowed(Patch& patch, ValueId value) {
  return patch.add(ops::Cast{.to = DataType::kInt32, .checked = true}, {value});
}

Patch& with_input(Patch& patch, const Node& node, size_t slot, ValueId value) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[slot] = value;
  return patch.rebuild(node, node.op, std::move(inputs));
}

Patch in_float(const Graph& graph, const Node& node) {
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    const Tensor* constant = graph.constant(input);
    input = constant != nullptr && constant->type.encoding
                ? patch.constant(Tensor::of(constant->type.shape, constant->to_floats()), graph.value_name(input))
                : patch.convert(input, std::nullopt);
  }
  const ValueId result = patch.add(node.op, std::move(inputs));
  patch.replace(node.output(), patch.convert(result, graph.encoding(node.output())));
  return patch;
}

}  // namespace npuc::workarounds
