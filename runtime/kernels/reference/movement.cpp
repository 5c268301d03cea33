#include "core/ir/ops/movement.h"

#include <algorithm>

#include "core/ir/ops/shuffle.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

int64_t element_size(const Call& call) { return size_of(call.output().type->dtype); }

// Views the input as `shape`, and transposes that.
void rearrange(const Call& call, const Shape& shape, const Ints& permutation) {
  copy_strided(call.input().data, permuted(strides_of(shape), permutation), permuted(shape, permutation),
               element_size(call), call.output().data);
}

void reshape(const ops::Reshape& /*unused*/, const Call& call) {
  copy_bytes(call.input().data, call.output().type->bytes(), call.output().data);
}

void transpose(const ops::Transpose& op, const Call& call) { rearrange(call, call.input().shape(), op.permutation); }

void concat(const ops::Concat& op, const Call& call) {
  const int64_t outer = AroundAxis::of(call.output().shape(), op.axis).outer;
  const int64_t whole_row = call.output().type->bytes() / outer;
  std::byte* column = call.output().data;
  for (const InputView& part : call.inputs) {
    const int64_t row = part.type->bytes() / outer;
    for (int64_t i = 0; i < outer; ++i) copy_bytes(part.data + i * row, row, column + i * whole_row);
    column += row;
  }
}

void slice(const ops::Slice& op, const Call& call) {
  Ints strides = strides_of(call.input().shape());
  int64_t first = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    first += op.starts[axis] * strides[axis];
    strides[axis] *= op.sizes[axis] > 1 ? op.steps[axis] : 0;
  }
  copy_strided(call.input().data + first * element_size(call), strides, op.sizes, element_size(call),
               call.output().data);
}

int64_t padded_source(ops::Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == ops::Pad::Mode::kConstant) return kOutside;
  if (mode == ops::Pad::Mode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == ops::Pad::Mode::kWrap ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

void pad(const ops::Pad& op, const Call& call) {
  const Shape& shape = call.input().shape();
  std::vector<Ints> sources(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t position = -op.begin[axis]; position < shape[axis] + op.end[axis]; ++position) {
      sources[axis].push_back(padded_source(op.mode, position, shape[axis]));
    }
  }
  copy_mapped(call.input().data, shape, sources, element_of(*call.output().type, op.value), call.output().data);
}

void tile(const ops::Tile& op, const Call& call) {
  const Ints input_strides = strides_of(call.input().shape());
  Shape shape;
  Ints strides;
  for (size_t axis = 0; axis < input_strides.size(); ++axis) {
    shape.insert(shape.end(), {op.repeats[axis], call.input().shape()[axis]});
    strides.insert(strides.end(), {0, input_strides[axis]});
  }
  copy_strided(call.input().data, strides, shape, element_size(call), call.output().data);
}

void expand(const ops::Expand& op, const Call& call) {
  copy_strided(call.input().data, broadcast_strides(call.input().shape(), std::ssize(op.shape)), op.shape,
               element_size(call), call.output().data);
}

void trilu(const ops::Trilu& op, const Call& call) {
  const TensorType& type = *call.output().type;
  const int64_t size = element_size(call);
  const int64_t rows = type.shape.end()[-2];
  const int64_t columns = type.shape.back();
  copy_strided(element_of(type, 0).data.data(), {0}, {type.elements()}, size, call.output().data);
  for (int64_t row = 0; row < type.elements() / columns; ++row) {
    const int64_t diagonal = row % rows + op.diagonal;
    const int64_t begin = op.upper ? std::clamp<int64_t>(diagonal, 0, columns) : 0;
    const int64_t end = op.upper ? columns : std::clamp<int64_t>(diagonal + 1, 0, columns);
    const int64_t offset = (row * columns + begin) * size;
    copy_bytes(call.input().data + offset, (end - begin) * size, call.output().data + offset);
  }
}

void depth_to_space(const ops::DepthToSpace& op, const Call& call) {
  const Shape& in = call.input().shape();
  const int64_t depth = call.output().shape().back();
  if (op.depth_first) {
    rearrange(call, {in[0], in[1], in[2], depth, op.block, op.block}, {0, 1, 4, 2, 5, 3});
  } else {
    rearrange(call, {in[0], in[1], in[2], op.block, op.block, depth}, {0, 1, 3, 2, 4, 5});
  }
}

void space_to_depth(const ops::SpaceToDepth& op, const Call& call) {
  const Shape& out = call.output().shape();
  rearrange(call, {out[0], out[1], op.block, out[2], op.block, call.input().shape().back()}, {0, 1, 3, 2, 4, 5});
}

void channel_shuffle(const ops::ChannelShuffle& op, const Call& call) {
  const int64_t channels = call.input().shape().back();
  rearrange(call, {call.input().type->elements() / channels, op.groups, channels / op.groups}, {0, 2, 1});
}

}  // namespace

void add_movement(Kernels& kernels) {
  kernels.plain.add(reshape);
  kernels.plain.add(transpose);
  kernels.plain.add(concat);
  kernels.plain.add(slice);
  kernels.plain.add(pad);
  kernels.plain.add(tile);
  kernels.plain.add(expand);
  kernels.plain.add(trilu);
  kernels.plain.add(depth_to_space);
  kernels.plain.add(space_to_depth);
  kernels.plain.add(channel_shuffle);
}

}  // namespace npuc::kernels::reference
