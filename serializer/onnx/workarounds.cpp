#include "serializer/onnx/workarounds.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "serializer/onnx/exporters.h"
#include "serializer/onnx/provider_forms.h"
#include "serializer/onnx/short_kernels.h"

namespace npuc::frontend {
namespace {

using Kind = ops::Binary::Kind;

void replace_constant(Graph& graph, Use use, Tensor tensor) {
  const ValueId old_value = graph.node(use.node).input(use.slot);
  graph.set_input(use, graph.add_constant(std::move(tensor), graph.value_name(old_value)));
}

// What turns the mean of each whole window along an axis into that of the elements that count.
Tensor window_corrections(const ops::Pool& pool, int64_t axis, int64_t input_size, const Shape& output) {
  const int64_t before = pool.window.pads_begin[axis];
  const int64_t first = pool.count_include_pad ? 0 : before;
  const int64_t end = before + input_size + (pool.count_include_pad ? pool.window.pads_end[axis] : 0);
  std::vector<float> factors;
  for (int64_t index = 0; index < output[axis + 2]; ++index) {
    const int64_t start = index * pool.window.strides[axis];
    const int64_t counted = std::min(start + pool.kernel[axis], end) - std::max(start, first);
    factors.push_back(static_cast<float>(pool.kernel[axis]) / static_cast<float>(counted));
  }
  Shape column(pool.window.rank() - axis, 1);
  column[0] = std::ssize(factors);
  return Tensor::of(column, factors);
}

// Average and Lp pools are often miscomputed with padding, and were never found to be without. Padding that must not
// count takes a correction, which no encoding would hold exactly; the rule `pool-padding` is for quantized ones.
void pad_outside_pool(Graph& graph, const Node& node) {
  constexpr int64_t kLongestAxis = 1 << 16;
  const auto* pool = node.op.get_if<ops::Pool>();
  if (pool == nullptr || pool->kind == ops::Pool::Kind::kMax || pool->window.is_dilated()) return;
  const TensorType input = graph.type(node.input());
  const TensorType output = graph.type(node.output());
  if (std::ranges::max(output.shape) > kLongestAxis || input.elements() == 0) return;
  if (!moves_exactly(input)) return;

  const Shape spatial(input.shape.begin() + 2, input.shape.end());
  const ops::Window window = pool->window_without_ceil_mode(spatial);
  if (!window.is_padded()) return;
  std::vector<Tensor> corrections;
  for (int64_t axis = 0; pool->kind == ops::Pool::Kind::kAverage && axis < window.rank(); ++axis) {
    Tensor factors = window_corrections(*pool, axis, spatial[axis], output.shape);
    if (std::ranges::max(factors.values<float>()) > 1) corrections.push_back(std::move(factors));
  }
  if (!corrections.empty() && (input.encoding || output.encoding)) return;

  ops::Pool plain = *pool;
  plain.ceil_mode = false;
  plain.window.pads_begin = plain.window.pads_end = Ints(window.rank(), 0);
  const ops::Pad pad{joined({0, 0}, window.pads_begin), joined({0, 0}, window.pads_end)};
  ValueId x = add_helper(graph, node, pad, {node.input()}, input.encoding);
  Op last = plain;
  std::vector<ValueId> inputs = {x};
  for (Tensor& factors : corrections) {
    x = add_helper(graph, node, last, inputs);
    last = ops::Binary{Kind::kMul};
    inputs = {x, graph.add_constant(std::move(factors))};
  }
  rewrite_as(graph, node, last, inputs);
}

// The sizes of the axes that the op's indices run along, in a shape that broadcasts to them. Nothing for GatherND,
// which takes negative ones.
std::optional<Tensor> indexed_sizes(const Graph& graph, const Node& node) {
  std::optional<int64_t> axis;
  if (const auto* gather = node.op.get_if<ops::Gather>()) axis = gather->axis;
  if (const auto* gather = node.op.get_if<ops::GatherElements>()) axis = gather->axis;
  if (const auto* scatter = node.op.get_if<ops::ScatterElements>()) axis = scatter->axis;
  if (!axis && !node.op.is<ops::ScatterNd>()) return std::nullopt;
  const Shape& data = graph.shape(node.input(0));
  const TensorType& indices = graph.type(node.input(1));
  if (indices.elements() == 0 || element_count(data) > std::numeric_limits<int32_t>::max()) return std::nullopt;
  if (axis) return Tensor::from_integers({indices.dtype, {}}, Ints{data[*axis]});
  return Tensor::from_integers({indices.dtype, {indices.shape.back()}}, std::span(data).first(indices.shape.back()));
}

// A negative index that comes at run time is not counted from the end, and gives other elements or garbage.
void wrap_indices(Graph& graph, const Node& node) {
  std::optional<Tensor> sizes = indexed_sizes(graph, node);
  if (!sizes) return;
  const ValueId indices = node.input(1);
  if (graph.constant(indices) != nullptr || graph.producer_if<ops::ArgReduce>(indices) != nullptr ||
      graph.producer_if<ops::TopK>(indices) != nullptr)
    return;
  const ValueId zero = graph.add_constant(Tensor::from_integers({sizes->type.dtype, {}}, Ints{0}));
  const ValueId is_negative = add_helper(graph, node, ops::Binary{Kind::kLess}, {indices, zero});
  const ValueId from_end = add_helper(graph, node, ops::Binary{Kind::kAdd}, {indices, graph.add_constant(*sizes)});
  graph.set_input({node.id, 1}, add_helper(graph, node, ops::Select{}, {is_negative, from_end, indices}));
}

// A Gather that reaches rank 5 through indices of several axes is refused or miscomputed.
void flatten_indices(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Gather>()) return;
  const TensorType output = graph.type(node.output());
  const TensorType indices = graph.type(node.input(1));
  if (output.rank() != 5 || indices.rank() < 2 || output.elements() == 0) return;
  if (!moves_exactly(output)) return;
  const Shape row = {indices.elements()};
  const Tensor* constant = graph.constant(node.input(1));
  const ValueId flat = constant == nullptr
                           ? add_helper(graph, node, ops::Reshape{row}, {node.input(1)})
                           : graph.add_constant(Tensor::from_integers({indices.dtype, row}, constant->to_integers()));
  const ValueId gathered = add_helper(graph, node, node.op, {node.input(0), flat}, output.encoding);
  rewrite_as(graph, node, ops::Reshape{output.shape}, {gathered});
}

// Ops in between count for nothing, since the compiler looks past many.
bool follows_transposed_conv(const Graph& graph, ValueId value) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* producer = graph.producer(value);
    if (producer == nullptr || producer->inputs.empty()) return false;
    if (ops::is_weighted(producer->op)) return producer->op.is<ops::ConvTranspose>();
    value = producer->input(graph.constant(producer->input(0)) != nullptr ? producer->inputs.size() - 1 : 0);
  }
  return false;
}

// A constant that is added after a quantized ConvTranspose is folded into its bias, wrongly, unless it comes first.
void put_addend_first(Graph& graph, const Node& node) {
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || binary->kind != Kind::kAdd || !graph.encoding(node.output())) return;
  if (graph.constant(node.input(1)) == nullptr || !follows_transposed_conv(graph, node.input(0))) return;
  rewrite_as(graph, node, node.op, {node.input(1), node.input(0)});
}

// Unsigned weights are miscomputed in blocks, as MatMulNBits has them. With 4 bits, or 16 and per-axis scales, they are
// refused.
void make_weight_signed(Graph& graph, const Node& node) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || !weight->type.encoding) return;
  Encoding encoding = *weight->type.encoding;
  if (encoding.min() < 0 || !encoding.is_symmetric()) return;
  if (encoding.is_per_tensor() ? encoding.bits >= 8 : encoding.is_per_axis() && encoding.bits == 8) return;
  Ints stored = weight->to_integers();
  for (int64_t& value : stored) value -= encoding.zero_point[0];
  encoding.dtype = encoding.bits > 8 ? DataType::kInt16 : DataType::kInt8;
  encoding.zero_point.assign(encoding.scale.size(), 0);
  Tensor result = Tensor::from_integers({encoding.dtype, weight->type.shape}, stored);
  result.type.encoding = std::move(encoding);
  replace_constant(graph, {node.id, 1}, std::move(result));
}

// A 4-bit weight with a single scale is refused if its op has a bias.
void widen_weight(Graph& graph, const Node& node) {
  const Tensor* weight = ops::is_weighted(node.op) && node.inputs.size() > 2 ? graph.constant(node.input(1)) : nullptr;
  if (weight == nullptr || !weight->type.encoding) return;
  if (weight->type.encoding->bits >= 8 || weight->type.encoding->scale.size() > 1) return;
  Tensor wide = *weight;
  wide.type.encoding->bits = 8;
  replace_constant(graph, {node.id, 1}, std::move(wide));
}

// A slope with leading axes of size 1 is refused at 16 bits, beside a Transpose.
void trim_slope(Graph& graph, const Node& node) {
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || binary->kind != Kind::kPrelu) return;
  const Tensor* slope = graph.constant(node.input(1));
  if (slope == nullptr || slope->type.rank() < 2 || slope->type.elements() != slope->type.shape.back()) return;
  if (slope->type.encoding.value_or(Encoding{}).axis || slope->type.rank() > graph.type(node.input()).rank()) return;
  Tensor row = *slope;
  row.type.shape = {row.type.elements()};
  const ValueId trimmed = graph.add_constant(std::move(row), graph.value_name(node.input(1)));
  rewrite_as(graph, node, node.op, {node.input(0), trimmed});
}

// The compiler merges a Slice into the Pad that it reads.
bool loses_its_begin(const Graph& graph, const Node& node, const ops::Pad& pad) {
  return pad.begin.size() > 2 && std::ranges::any_of(graph.uses(node.output()), [&](Use use) {
           const auto* slice = graph.node(use.node).op.get_if<ops::Slice>();
           return slice != nullptr && slice->starts.back() >= pad.begin.back();
         });
}

// A Pad that grows the last axis only at its end leaves garbage, if it or a neighbour that the compiler merges it with
// changes another axis too. On a matrix between Reshapes it is right.
void pad_last_axis_alone(Graph& graph, const Node& node) {
  const auto* pad = node.op.get_if<ops::Pad>();
  const TensorType output = graph.type(node.output());
  if (pad == nullptr || pad->mode != ops::Pad::Mode::kConstant || output.rank() < 2) return;
  if (pad->end.back() == 0 || graph.type(node.input()).elements() == 0) return;
  if (pad->begin.back() != 0 && !loses_its_begin(graph, node, *pad)) return;
  if (!moves_exactly(output)) return;
  const auto add = [&](const Op& op, ValueId x) { return add_helper(graph, node, op, {x}, output.encoding); };

  ops::Pad others = *pad;
  const int64_t added = std::exchange(others.end.back(), 0);
  const int64_t width = output.shape.back() - added;
  const bool pads_others = std::ranges::max(joined(others.begin, others.end)) > 0;
  ValueId x = node.input();
  if (output.rank() == 2) {  // Its rows are added flat, so that there is a Reshape between the two Pads.
    if (!pads_others) return;
    x = add(ops::Reshape{{graph.type(x).elements()}}, x);
    others = {{others.begin[0] * width}, {others.end[0] * width}, pad->mode, pad->value};
  }
  if (pads_others) x = add(others, x);
  x = add(ops::Reshape{{output.elements() / output.shape.back(), width}}, x);
  x = add(ops::Pad{{0, 0}, {0, added}, pad->mode, pad->value}, x);
  rewrite_as(graph, node, ops::Reshape{output.shape}, {x});
}

// A quantized reduction over several axes is miscomputed if one of them has a single element.
void reduce_long_axes_only(Graph& graph, const Node& node) {
  const auto* reduce = node.op.get_if<ops::Reduce>();
  if (reduce == nullptr) return;
  ops::Reduce shorter = *reduce;
  const size_t dropped =
      std::erase_if(shorter.axes, [&](int64_t axis) { return graph.shape(node.input())[axis] == 1; });
  if (dropped > 0 && !shorter.axes.empty()) rewrite_as(graph, node, shorter, node.inputs);
}

// A 3-D convolution that strides along the depth is miscomputed if it takes only one step there.
void drop_unused_depth_stride(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Conv>()) return;
  ops::Conv conv = node.op.get<ops::Conv>();
  ops::Window& window = conv.window;
  if (window.rank() != 3 || window.strides[0] == 1 || graph.shape(node.output())[2] != 1) return;
  const TensorType input = graph.type(node.input());
  if (!moves_exactly(input)) return;
  const int64_t extent = window.extent(0, graph.shape(node.input(1))[2]);
  const int64_t depth = std::min(input.shape[2], extent - window.pads_begin[0]);
  if (depth <= 0) return;

  window.strides[0] = 1;
  window.pads_end[0] = extent - window.pads_begin[0] - depth;
  std::vector<ValueId> inputs = node.inputs;
  if (depth < input.shape[2])
    inputs[0] = add_helper(graph, node, ops::Slice::along(input.shape, 2, 0, depth), {inputs[0]}, input.encoding);
  rewrite_as(graph, node, conv, inputs);
}

// An 8-bit depthwise convolution is refused with most strides. It takes a smaller one, and a Slice does the rest.
void stride_by_slicing(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Conv>()) return;
  ops::Conv conv = node.op.get<ops::Conv>();
  const TensorType output = graph.type(node.output());
  const Shape& weight = graph.shape(node.input(1));
  if (conv.window.rank() != 2 || weight[1] != 1 || weight[0] != conv.groups || size_of(output.dtype) != 1) return;
  if (!output.encoding || !moves_exactly(output)) return;
  const Ints strides = conv.window.strides;
  const bool is_narrow = std::min(weight[2], weight[3]) < 3 && conv.groups > 1;
  if (strides == Ints{2, 2} ? !is_narrow : std::ranges::max(strides) <= 2 || strides == Ints{3, 3}) return;

  Ints& kept = conv.window.strides;
  kept[0] = strides[0] % 2 == 0 ? 2 : 1;
  kept[1] = strides[1] % 2 == 0 && kept[0] == 1 ? 2 : 1;
  const ValueId dense = add_helper(graph, node, conv, node.inputs, output.encoding);
  const Ints steps = {1, 1, strides[0] / kept[0], strides[1] / kept[1]};
  rewrite_as(graph, node, ops::Slice{Ints(4, 0), steps, output.shape}, {dense});
}

}  // namespace

void work_around_htp_faults(Graph& graph) {
  for (const auto mend : {flatten_indices, wrap_indices, put_addend_first, make_weight_signed, widen_weight,
                          shorten_16_bit_kernel, trim_slope, pad_outside_pool, pad_last_axis_alone,
                          reduce_long_axes_only, drop_unused_depth_stride, stride_by_slicing}) {
    for (const NodeId id : graph.sorted_nodes()) mend(graph, graph.node(id));
  }
}

}  // namespace npuc::frontend
