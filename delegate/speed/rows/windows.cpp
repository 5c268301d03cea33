#include "delegate/speed/rows/windows.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/ir/ops/pool.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/tensor_views.h"
#include "core/support/checked.h"

namespace npuc::speed {
namespace {

constexpr int64_t kMostCopies = 16;
// From this row length on, computing one tile too many is cheaper than shifting the data by part of a tile.
constexpr int64_t kWideRow = 64;

// The input positions that a kernel reads: `columns` for one row of its result, and `needed` for the whole result.
struct Reach {
  Span columns;
  Span needed;
  int64_t results;  // In a row.
};

Reach reach_of(const Draft& draft, const Node& node, const Signal& data, const ops::Window& window, int64_t taps) {
  const int64_t stride = window.strides[1];
  const int64_t results = draft.shape(data.body())[3] / stride;
  const auto read_by = [&](int64_t count) {
    return Span{-window.pads_begin[1], (count - 1) * stride + window.extent(1, taps) - window.pads_begin[1]};
  };
  return {read_by(results), read_by(draft.shape(node.output())[3]), results};
}

ops::Window unpadded(const ops::Window& window) {
  return {{1, window.strides[1]}, {1, window.dilations[1]}, {0, 0}, {0, 0}};
}

// Joins whole tiles and then slices out the columns, which is far cheaper than joining part of a tile.
ValueId read_columns(Draft& draft, const Signal& data, Span columns, Span needed) {
  const Span wide = data.aligned(columns);
  return draft.slice(data.window(draft, wide, needed), 3, columns.begin - wide.begin, columns.size());
}

ValueId apply(Draft& draft, const Node& node, Op op, ValueId data) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = data;
  return draft.add(std::move(op), std::move(inputs), draft.type(node.output()).encoding);
}

// Rearranges a weight [O, I, 1, taps] into [O, taps x I, 1, 1].
std::optional<Tensor> taps_as_channels(const Tensor& weight) {
  const Shape& shape = weight.type.shape;
  if (weight.type.encoding && weight.type.encoding->is_per_block()) return std::nullopt;
  return reshaped(transposed(weight, {0, 3, 2, 1}), {shape[0], shape[3] * shape[1], 1, 1});
}

// HTP is slow at dilated kernels, and at long 8-bit ones. A 1 x 1 kernel over a shifted copy of the data for each tap
// is faster, if the copies are whole tiles of channels. At 16 bits the copies cost more, so they must be few.
bool prefers_taps_as_channels(const Draft& draft, const Node& node, const ops::Conv& conv, int64_t pitch) {
  const Shape& weight = draft.shape(node.input(1));
  const int64_t taps = weight[3];
  const int64_t dilation = conv.window.dilations[1];
  if (conv.groups != 1 || taps == 1 || taps > kMostCopies || conv.window.strides[1] != 1) return false;
  if (dilation >= pitch) return true;  // The copies are no larger than the overlaps would be.
  if (weight[1] % kTileChannels != 0) return false;
  if (size_of(draft.type(node.input()).dtype) == 1) return dilation > 1 || (taps > kTile && weight[1] > kTileChannels);
  return dilation > 1 && taps * weight[1] <= (dilation >= kTile ? 2 : 1) * weight[0];
}

ValueId convolve_taps(Draft& draft, const Node& node, ops::Conv conv, const Signal& data, Tensor weight) {
  const int64_t taps = draft.shape(node.input(1))[3];
  const int64_t dilation = conv.window.dilations[1];
  const Reach reach = reach_of(draft, node, data, conv.window, taps);
  const Span wide = data.aligned(reach.columns);
  std::optional<ValueId> shared;
  if (wide.size() <= 2 * reach.results) shared = data.window(draft, wide, reach.needed);
  std::vector<ValueId> copies;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t first = reach.columns.begin + tap * dilation;
    copies.push_back(shared ? draft.slice(*shared, 3, first - wide.begin, reach.results)
                            : read_columns(draft, data, {first, first + reach.results},
                                           {first, first + draft.shape(node.output())[3]}));
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = draft.concat(copies, 1);
  inputs[1] = draft.constant(std::move(weight), draft.graph().value_name(node.input(1)));
  conv.window = ops::Window::plain(2);
  return draft.add(conv, std::move(inputs), draft.type(node.output()).encoding);
}

ValueId convolve(Draft& draft, const Node& node, ops::Conv conv, const Signal& data) {
  const Tensor* weight = draft.graph().constant(node.input(1));
  if (weight != nullptr && prefers_taps_as_channels(draft, node, conv, draft.shape(data.body())[3])) {
    if (std::optional<Tensor> stacked = taps_as_channels(*weight))
      return convolve_taps(draft, node, conv, data, std::move(*stacked));
  }
  const int64_t taps = draft.shape(node.input(1))[3];
  const Reach reach = reach_of(draft, node, data, conv.window, taps);
  conv.window = unpadded(conv.window);

  // Padding up to the next tile leaves both the data and the result on whole tiles.
  const Span wide = data.aligned(reach.columns);
  const int64_t padding = kTile - (reach.columns.begin - wide.begin);
  if (conv.groups == 1 && conv.window.strides[1] == 1 && padding < std::min(taps, kTile) && reach.results >= kWideRow) {
    conv.window.pads_begin[1] = padding;
    return draft.slice(apply(draft, node, conv, data.window(draft, wide, reach.needed)), 3, kTile, reach.results);
  }
  return apply(draft, node, conv, read_columns(draft, data, reach.columns, reach.needed));
}

// Input step i adds to the results from position i x stride - pad on. Each row reads the input steps that reach it, and
// the op's own padding crops what they write beyond the row.
ValueId deconvolve(Draft& draft, const Node& node, ops::ConvTranspose deconv, const Signal& data) {
  const int64_t stride = deconv.window.strides[1];
  const int64_t extent = deconv.window.extent(1, draft.shape(node.input(1))[3]);
  const int64_t pad = deconv.window.pads_begin[1];
  const int64_t results = draft.shape(data.body())[3] * stride;
  const int64_t first =
      pad >= extent ? std::min(pad / stride, (pad - extent) / stride + 1) : -((extent - 1 - pad) / stride);
  const auto written_by = [&](int64_t count) { return Span{first, (count - 1 + pad) / stride + 1}; };
  const Span columns = written_by(results);
  const int64_t surplus = (columns.end - 1) * stride + extent - pad - results;
  deconv.window = unpadded(deconv.window);
  deconv.window.pads_begin[1] = pad - first * stride;
  deconv.window.pads_end[1] = std::max<int64_t>(surplus, 0);
  deconv.output_padding = {0, std::max<int64_t>(-surplus, 0)};
  // This avoids read_columns(), since Qualcomm's compiler miscomputes a strided ConvTranspose of a Slice that starts
  // within a tile.
  const Span needed = written_by(draft.shape(node.output())[3]);
  const Span wide = data.aligned(columns);
  if (columns.size() < 2 * kWideRow || wide.begin == first)
    return apply(draft, node, deconv, data.window(draft, columns, needed));
  deconv.window.pads_begin[1] = pad % stride;
  const int64_t skipped = (pad / stride - wide.begin) * stride;
  return draft.slice(apply(draft, node, deconv, data.window(draft, wide, needed)), 3, skipped, results);
}

// A max-pool's padding is replaced by copies of the first or last element. That changes no maximum, since every window
// that reaches the padding also holds that element.
ValueId pool_rows(Draft& draft, const Node& node, ops::Pool pool, Signal data) {
  pool.window = pool.window_without_ceil_mode({1, data.length()});
  pool.ceil_mode = false;
  if (pool.kind == ops::Pool::Kind::kMax)
    data = data.with_ends_repeated(std::exchange(pool.window.pads_begin[1], 0), pool.window.pads_end[1]);
  const Reach reach = reach_of(draft, node, data, pool.window, pool.kernel[1]);
  pool.window = unpadded(pool.window);
  return apply(draft, node, pool, read_columns(draft, data, reach.columns, reach.needed));
}

}  // namespace

ValueId slide_over_rows(Draft& draft, const Node& node, const Signal& data) {
  if (const auto* conv = node.op.get_if<ops::Conv>()) return convolve(draft, node, *conv, data);
  if (const auto* deconv = node.op.get_if<ops::ConvTranspose>()) return deconvolve(draft, node, *deconv, data);
  return pool_rows(draft, node, node.op.get<ops::Pool>(), data);
}

}  // namespace npuc::speed
