// Convolutions and pools.
#include <algorithm>
#include <array>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(NodeView& node) {
  static constexpr auto kNames = std::to_array<std::string_view>({"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  return node.text("auto_pad", "").empty() ? AutoPad::kNotSet
                                           : static_cast<AutoPad>(node.choice("auto_pad", kNames, 0));
}

Shape spatial_size(const Shape& shape, std::string_view what) {
  if (shape.size() < 3) fail("{} has shape {} and needs rank 3 or more", what, to_string(shape));
  return {shape.begin() + 2, shape.end()};
}

// An empty list stands for the default.
Ints list_or(NodeView& node, std::string_view name, int64_t length, int64_t each) {
  const Ints given = node.ints(name, {});
  return given.empty() ? Ints(length, each) : given;
}

ops::Window written_window(NodeView& node, const Shape& input, const Shape& kernel) {
  const int64_t rank = std::ssize(kernel);
  require(std::ssize(input) == rank, "the input has {} spatial axes and the kernel {}", input.size(), rank);
  ops::Window window = ops::Window::plain(rank);
  window.strides = list_or(node, "strides", rank, 1);
  window.dilations = list_or(node, "dilations", rank, 1);
  const Ints pads = list_or(node, "pads", 2 * rank, 0);
  require(std::ssize(pads) == 2 * rank, "it has {} pads for {} spatial axes", pads.size(), rank);
  if (auto_pad_of(node) == AutoPad::kNotSet) {
    window.pads_begin.assign(pads.begin(), pads.begin() + rank);
    window.pads_end.assign(pads.begin() + rank, pads.end());
  }
  window.check(kernel);
  return window;
}

// Splits the padding between both ends. Only SAME_UPPER puts an odd element at the end.
void share_padding(ops::Window& window, int64_t axis, int64_t total, AutoPad mode) {
  total = std::max<int64_t>(total, 0);
  window.pads_begin[axis] = mode == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  window.pads_end[axis] = total - window.pads_begin[axis];
}

ops::Window window_of(NodeView& node, const Shape& input, const Shape& kernel) {
  ops::Window window = written_window(node, input, kernel);
  const AutoPad mode = auto_pad_of(node);
  for (int64_t axis = 0; mode >= AutoPad::kSameUpper && axis < window.rank(); ++axis) {
    const int64_t last_start = (ceil_div(input[axis], window.strides[axis]) - 1) * window.strides[axis];
    share_padding(window, axis, window.extent(axis, kernel[axis]) - (input[axis] - last_start), mode);
  }
  return window;
}

Shape kernel_of(NodeView& node, const Shape& weight) {
  Shape kernel = spatial_size(weight, "the weight");
  const Ints declared = node.ints("kernel_shape", {});
  if (!declared.empty() && declared != kernel) {
    fail("its kernel_shape is {}, and its weight has {}", to_string(declared), to_string(kernel));
  }
  return kernel;
}

Results import_conv_transpose(NodeView& node, Builder& b) {
  const Shape input = spatial_size(node.shape(0), "the input");
  const Shape kernel = kernel_of(node, node.shape(1));
  const int64_t rank = std::ssize(kernel);
  ops::ConvTranspose op{written_window(node, input, kernel), list_or(node, "output_padding", rank, 0),
                        node.integer("group", 1)};
  require(std::ssize(op.output_padding) == rank, "output_padding needs {} entries", rank);
  check_shape(op.output_padding);
  const Ints wanted = node.ints("output_shape", {});  // May include the batch and the channels.
  require(wanted.empty() || std::ssize(wanted) == rank || std::ssize(wanted) == rank + 2,
          "output_shape needs {} entries", rank);
  check_shape(wanted);

  const AutoPad mode = auto_pad_of(node);
  for (int64_t axis = 0; (!wanted.empty() || mode >= AutoPad::kSameUpper) && axis < rank; ++axis) {
    const int64_t stride = op.window.strides[axis];
    const int64_t full = checked_add(checked_mul(input[axis] - 1, stride),
                                     checked_add(op.window.extent(axis, kernel[axis]), op.output_padding[axis]));
    const int64_t size = wanted.empty() ? checked_mul(input[axis], stride) : wanted.end()[axis - rank];
    share_padding(op.window, axis, full - size, mode);
    if (!wanted.empty() && size > full) op.output_padding[axis] += size - full;
  }
  return b.add(op, node.inputs());
}

// A depthwise convolution over the past state followed by the input. The last steps of the two are the next call's past
// state.
Results import_causal_conv(NodeView& node, Builder& b) {
  static constexpr auto kActivations = std::to_array<std::string_view>({"none", "silu", "swish"});
  require(node.rank(0) == 3 && node.rank(1) == 3, "its input and its weight need rank 3");
  const Shape past_shape = {node.shape()[0], node.shape()[1], node.shape(1)[2] - 1};
  const ValueId past = node.has_input(3) ? node.input(3) : b.filled(past_shape, 0, b.dtype(node.input()));
  if (b.shape(past) != past_shape)
    fail("its past has shape {} and needs {}", to_string(b.shape(past)), to_string(past_shape));
  const ValueId whole = past_shape[2] > 0 ? b.concat({past, node.input()}, 2) : node.input();
  Values inputs = {whole, node.input(1)};
  if (node.has_input(2)) inputs.push_back(node.input(2));
  ValueId result = b.add(ops::Conv{ops::Window::plain(1), node.shape()[1]}, inputs);
  if (node.choice("activation", kActivations, 0) != 0) {
    result = b.binary(Builder::Kind::kMul, result, b.unary(ops::Unary::Kind::kSigmoid, result));
  }
  return Values{result, b.slice(whole, 2, node.shape()[2], b.shape(whole)[2])};
}

// With ceil_mode, the last window may hang over the padding. PyTorch and ONNX Runtime leave that part out of the
// divisor, and ONNX's tests of dilated pools have counted it since release 1.24. PyTorch has no such pools to go by.
void refuse_disputed_divisor(const ops::Pool& pool, const Shape& input) {
  const ops::Window& window = pool.window;
  for (int64_t axis = 0; pool.ceil_mode && pool.count_include_pad && axis < window.rank(); ++axis) {
    const int64_t padded = input[axis + 2] + window.pads_begin[axis] + window.pads_end[axis];
    require(
        window.dilations[axis] == 1 || (padded - window.extent(axis, pool.kernel[axis])) % window.strides[axis] == 0,
        "its last dilated window hangs over the padding, and runtimes disagree on what count_include_pad then "
        "divides by; pad the input instead of using ceil_mode");
  }
}

Results import_max_pool(NodeView& node, Builder& b) {
  ops::Pool pool = pool_of(node, ops::Pool::Kind::kMax, node.shape());
  const bool column_major = node.flag("storage_order");
  if (node.has_output(1))
    pool.indices = column_major ? ops::Pool::Indices::kColumnMajor : ops::Pool::Indices::kRowMajor;
  return b.add_all(pool, {node.input()});
}

Importer pool(ops::Pool::Kind kind) {
  return [kind](NodeView& node, Builder& b) { return b.add(pool_of(node, kind, node.shape()), {node.input()}); };
}

Importer global(ops::Pool::Kind kind) {
  return [kind](NodeView& node, Builder& b) { return global_pool(b, node.input(), kind, node.integer("p", 2)); };
}

}  // namespace

ValueId convolve(NodeView& node, Builder& b, Values inputs) {
  require(inputs.size() >= 2, "it has no weight");
  const Shape kernel = kernel_of(node, b.shape(inputs[1]));
  const ops::Conv conv{window_of(node, spatial_size(b.shape(inputs[0]), "the input"), kernel),
                       node.integer("group", 1)};
  return b.add(conv, std::move(inputs));
}

ops::Pool pool_of(NodeView& node, ops::Pool::Kind kind, const Shape& input) {
  ops::Pool pool{kind, node.get<Ints>("kernel_shape")};
  pool.window = window_of(node, spatial_size(input, "the input"), pool.kernel);
  pool.ceil_mode = node.flag("ceil_mode") && auto_pad_of(node) == AutoPad::kNotSet;
  if (kind == ops::Pool::Kind::kAverage) pool.count_include_pad = node.flag("count_include_pad");
  refuse_disputed_divisor(pool, input);
  if (kind == ops::Pool::Kind::kLp) pool.p = node.integer("p", 2);
  return pool;
}

ValueId global_pool(Builder& b, ValueId x, ops::Pool::Kind kind, int64_t p) {
  Shape kernel = spatial_size(b.shape(x), "the input");
  Shape result = b.shape(x);
  std::fill(result.begin() + 2, result.end(), 1);
  if (kernel.size() > 3) {
    kernel = {element_count(kernel)};
    x = b.reshape(x, {result[0], result[1], kernel[0]});
  }
  const ops::Pool pool{.kind = kind, .kernel = kernel, .window = ops::Window::plain(std::ssize(kernel)), .p = p};
  return b.reshape(b.add(pool, {x}), result);
}

void add_window_importers(Importers& table) {
  using enum ops::Pool::Kind;
  table["Conv"] = [](NodeView& node, Builder& b) { return convolve(node, b, node.inputs()); };
  table["ConvTranspose"] = import_conv_transpose;
  table["CausalConvWithState"] = import_causal_conv;
  table["MaxPool"] = import_max_pool;
  table["AveragePool"] = pool(kAverage);
  table["LpPool"] = pool(kLp);
  table["GlobalMaxPool"] = global(kMax);
  table["GlobalAveragePool"] = global(kAverage);
  table["GlobalLpPool"] = global(kLp);
}

}  // namespace npuc::frontend
