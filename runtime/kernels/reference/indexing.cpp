#include "core/ir/ops/indexing.h"

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/strided.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

// Runs of the data that the indices pick, in elements.
struct Picks {
  Ints offsets;
  int64_t length = 1;
};

int64_t resolve(int64_t index, const Shape& shape, int64_t axis) {
  require(index >= -shape[axis] && index < shape[axis], "the index {} is out of range for an axis of size {}", index,
          shape[axis]);
  return index < 0 ? index + shape[axis] : index;
}

Picks pick_elements(const Call& call, int64_t axis) {
  const Shape& shape = call.input(0).shape();
  const Ints strides = strides_of(shape);
  const Elements<int64_t> indices(call.input(1));
  Picks picks{Ints(call.input(1).type->elements(), 0)};
  Ints position(shape.size(), 0);
  for (size_t i = 0; i < picks.offsets.size(); ++i, next_position(position, call.input(1).shape())) {
    for (int64_t other = 0; other < std::ssize(shape); ++other) {
      picks.offsets[i] += strides[other] * (other == axis ? resolve(indices.data()[i], shape, axis) : position[other]);
    }
  }
  return picks;
}

Picks pick_slices(const Call& call, int64_t batch_dims) {
  const Shape& shape = call.input(0).shape();
  const Ints strides = strides_of(shape);
  const Elements<int64_t> indices(call.input(1));
  const int64_t depth = call.input(1).shape().back();
  const int64_t tuples = call.input(1).type->elements() / depth;
  const int64_t batches = element_count(std::span(shape).first(batch_dims));
  Picks picks{.length = element_count(std::span(shape).subspan(batch_dims + depth))};
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t offset = batch_dims > 0 ? tuple / (tuples / batches) * strides[batch_dims - 1] : 0;
    for (int64_t i = 0; i < depth; ++i) {
      offset += strides[batch_dims + i] * resolve(indices[tuple * depth + i], shape, batch_dims + i);
    }
    picks.offsets.push_back(offset);
  }
  return picks;
}

void gather_picks(const Picks& picks, const Call& call) {
  const int64_t size = size_of(call.output().type->dtype);
  std::byte* next = call.output().data;
  for (const int64_t offset : picks.offsets) {
    copy_bytes(call.input().data + offset * size, picks.length * size, next);
    next += picks.length * size;
  }
}

template <class T>
T combine(ops::ScatterReduction reduction, T held, T update) {
  if (reduction == ops::ScatterReduction::kAdd) return add(held, update);
  if (reduction == ops::ScatterReduction::kMul) return multiply(held, update);
  return reduction == ops::ScatterReduction::kMax ? maximum(held, update) : minimum(held, update);
}

void scatter_picks(const Picks& picks, ops::ScatterReduction reduction, const Call& call) {
  const OutputView& result = call.output();
  if (reduction == ops::ScatterReduction::kNone) {
    const int64_t size = size_of(result.type->dtype);
    copy_bytes(call.input().data, result.type->bytes(), result.data);
    const std::byte* next = call.input(2).data;
    for (const int64_t offset : picks.offsets) {
      copy_bytes(next, picks.length * size, result.data + offset * size);
      next += picks.length * size;
    }
    return;
  }
  visit_wide(result.type->dtype, [&]<class T>(T /*unused*/) {
    const Elements<T> data(call.input());
    const Elements<T> updates(call.input(2));
    std::vector<T> values(data.data(), data.data() + result.type->elements());
    const T* next = updates.data();
    for (const int64_t offset : picks.offsets) {
      for (int64_t i = offset; i < offset + picks.length; ++i) values[i] = combine(reduction, values[i], *next++);
    }
    store(values.data(), result);
  });
}

void gather(const ops::Gather& op, const Call& call) {
  const auto [outer, length, inner] = AroundAxis::of(call.input().shape(), op.axis);
  const Elements<int64_t> indices(call.input(1));
  const int64_t count = call.input(1).type->elements();
  Picks picks{.length = inner};
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t i = 0; i < count; ++i) {
      picks.offsets.push_back((block * length + resolve(indices[i], call.input().shape(), op.axis)) * inner);
    }
  }
  gather_picks(picks, call);
}

void gather_elements(const ops::GatherElements& op, const Call& call) {
  gather_picks(pick_elements(call, op.axis), call);
}

void gather_nd(const ops::GatherNd& op, const Call& call) { gather_picks(pick_slices(call, op.batch_dims), call); }

void scatter_elements(const ops::ScatterElements& op, const Call& call) {
  scatter_picks(pick_elements(call, op.axis), op.reduction, call);
}

void scatter_nd(const ops::ScatterNd& op, const Call& call) { scatter_picks(pick_slices(call, 0), op.reduction, call); }

void one_hot(const ops::OneHot& op, const Call& call) {
  const OutputView& result = call.output();
  const int64_t size = size_of(result.type->dtype);
  const std::byte* off = call.input(1).data;
  copy_strided(off, {0}, {result.type->elements()}, size, result.data);
  const Elements<int64_t> indices(call.input());
  const AroundAxis around = AroundAxis::of(result.shape(), op.axis);
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t index = indices[line] < 0 ? indices[line] + op.depth : indices[line];
    if (index < 0 || index >= op.depth) continue;
    copy_bytes(off + size, size, result.data + (around.start_of(line) + index * around.inner) * size);
  }
}

}  // namespace

void add_indexing(Kernels& kernels) {
  kernels.plain.add(gather);
  kernels.plain.add(gather_elements);
  kernels.plain.add(gather_nd);
  kernels.plain.add(scatter_elements);
  kernels.plain.add(scatter_nd);
  kernels.plain.add(one_hot);
}

}  // namespace npuc::kernels::reference
