// Imports Col2Im (overlap-add), one axis at a time, as data movement and one sum. A transposed convolution would cost
// far more: it multiplies each element by a whole block of zeros and ones, and the blocks of an inverse STFT have a
// thousand taps.

#include "core/ir/ops/reduction.h"
#include "core/ir/ops/window.h"
#include "core/support/checked.h"
#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

// [rows, taps, blocks] with zeros between the taps.
ValueId dilated(Builder& b, ValueId x, int64_t dilation) {
  const Shape shape = b.shape(x);
  const ValueId spread = b.resize_axis(b.reshape(x, {shape[0], shape[1], 1, shape[2]}), 2, dilation);
  return b.slice(b.reshape(spread, {shape[0], shape[1] * dilation, shape[2]}), 1, 0, (shape[1] - 1) * dilation + 1);
}

// Adds the blocks of [rows, taps, blocks], each a stride after the one before. Cut into pieces of a stride, the first
// pieces of all blocks form one line, the second pieces another, and so on; each line starts a stride later.
ValueId overlapped(Builder& b, ValueId x, int64_t stride) {
  const int64_t rows = b.shape(x)[0];
  const int64_t blocks = b.shape(x)[2];
  const int64_t lines = ceil_div(b.shape(x)[1], stride);
  x = b.reshape(b.resize_axis(x, 1, lines * stride), {rows, lines, stride, blocks});
  x = b.reshape(b.transpose(x, {0, 1, 3, 2}), {rows, lines, blocks * stride});
  const int64_t length = (blocks + lines - 1) * stride;
  if (lines > 1) {
    // Lines that are read back a stride shorter than they were written are each shifted by one more stride.
    x = b.resize_axis(x, 2, length + stride);
    x = b.slice(b.reshape(x, {rows, lines * (length + stride)}), 1, 0, lines * length);
    x = b.add(ops::Reduce{ops::Reduce::Kind::kSum, {1}}, {b.reshape(x, {rows, lines, length})});
  }
  return b.reshape(x, {rows, length});
}

Results import_col2im(NodeView& node, Builder& b) {
  const Shape image = node.constant_ints(1, "image shape");
  const Shape block = node.constant_ints(2, "block shape");
  const int64_t rank = std::ssize(image);
  require(node.rank() == 3, "its input needs rank 3");
  require(rank >= 1 && std::ssize(block) == rank, "its image has {} axes and its block {}", rank, block.size());
  check_shape(image);
  check_shape(block);
  const Ints pads = node.ints("pads", Ints(2 * rank, 0));
  require(std::ssize(pads) == 2 * rank, "it has {} pads for {} axes", pads.size(), rank);
  ops::Window window = ops::Window::plain(rank);
  window.strides = node.ints("strides", window.strides);
  window.dilations = node.ints("dilations", window.dilations);
  window.pads_begin.assign(pads.begin(), pads.begin() + rank);
  window.pads_end.assign(pads.begin() + rank, pads.end());
  window.check(block);

  Shape counts;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t room = image[axis] + pads[axis] + pads[rank + axis] - window.extent(axis, block[axis]);
    require(room >= 0, "its block does not fit its image");
    counts.push_back(room / window.strides[axis] + 1);
  }
  check_shape(counts);
  int64_t taps = element_count(block);
  int64_t places = element_count(counts);
  if (node.shape()[1] % taps != 0 || node.shape()[2] != places) {
    fail("its input has shape {}, and its image has {} blocks of {} taps", to_string(node.shape()), places, taps);
  }
  Shape result = {node.shape()[0], node.shape()[1] / taps};
  const int64_t planes = element_count(result);
  ValueId x = node.input();
  for (int64_t axis = 0; axis < rank; ++axis) {
    taps /= block[axis];
    places /= counts[axis];
    x = b.transpose(b.reshape(x, {planes, block[axis], taps, counts[axis], places}), {0, 2, 4, 1, 3});
    x = b.reshape(x, {planes * taps * places, block[axis], counts[axis]});
    x = overlapped(b, dilated(b, x, window.dilations[axis]), window.strides[axis]);
    const int64_t end = pads[axis] + image[axis];
    x = b.slice(b.resize_axis(x, 1, end), 1, pads[axis], end);
    places *= image[axis];
    result.push_back(image[axis]);
  }
  return b.reshape(x, result);
}

}  // namespace

void add_overlap_add_importer(Importers& table) { table["Col2Im"] = import_col2im; }

}  // namespace npuc::frontend
