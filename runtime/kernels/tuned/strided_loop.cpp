#include "runtime/kernels/tuned/strided_loop.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {

std::vector<LoopAxis> merged(const std::vector<LoopAxis>& axes) {
  std::vector<LoopAxis> result;
  for (const LoopAxis& axis : axes) {
    if (axis.size == 1) continue;
    const auto spans_axis = [&](int64_t outer, int64_t inner) { return outer == inner * axis.size; };
    if (!result.empty() && std::ranges::equal(result.back().strides, axis.strides, spans_axis)) {
      result.back() = {result.back().size * axis.size, axis.strides};
    } else {
      result.push_back(axis);
    }
  }
  while (result.size() < 2) result.insert(result.begin(), LoopAxis{});
  return result;
}

std::vector<LoopAxis> broadcast_axes(std::span<const LoopOperand> operands) {
  std::vector<LoopAxis> axes(operands.back().shape.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape shape = padded_to_rank(operands[i].shape, std::ssize(axes));
    const Ints strides = strides_of(shape);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      axes[axis].size = operands.back().shape[axis];
      axes[axis].strides[i] = shape[axis] == 1 ? 0 : strides[axis] * operands[i].element_bytes;
    }
  }
  return merged(axes);
}

Ints broadcast_matrices(const Shape& operand, const Shape& result) {
  const Shape batch = padded_to_rank(operand, std::ssize(result));
  Ints indices = {0};
  for (size_t axis = 0; axis + 2 < result.size(); ++axis) {
    Ints longer;
    for (const int64_t outer : indices) {
      for (int64_t i = 0; i < result[axis]; ++i) longer.push_back(outer * batch[axis] + i % batch[axis]);
    }
    indices = std::move(longer);
  }
  return indices;
}

StridedLoop::StridedLoop(std::vector<LoopAxis> axes, const Host& host)
    : axes_(std::move(axes)), piece_{rows().size, length().size} {
  if (host.threads > 1) {
    // Whole squares for a transpose, and whole cache lines for everything.
    constexpr int64_t kRows = 16;
    constexpr int64_t kLength = 64;
    const auto even_share = [](int64_t size, int64_t most, int64_t unit) {
      return std::min(size, round_up(ceil_div(size, ceil_div(size, most)), unit));
    };
    piece_.length = even_share(length().size, kTaskElements / std::min(rows().size, kRows), kLength);
    piece_.rows = even_share(rows().size, std::max(kTaskElements / piece_.length, kRows), kRows);
  }
  pieces_ = {ceil_div(rows().size, piece_.rows), ceil_div(length().size, piece_.length)};
  int64_t count = pieces_.rows * pieces_.length;
  for (size_t axis = 0; axis + 2 < axes_.size(); ++axis) count *= axes_[axis].size;
  split_ = Split::of(count, piece_.rows * piece_.length, host);
}

LoopAxis::Offsets StridedLoop::locate(int64_t piece, Extent& extent) const {
  LoopAxis::Offsets offsets{};
  const auto advance = [&](const LoopAxis& axis, int64_t count, int64_t step) {
    const int64_t position = piece % count * step;
    piece /= count;
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += position * axis.strides[i];
    return std::min(step, axis.size - position);
  };
  extent.length = advance(length(), pieces_.length, piece_.length);
  extent.rows = advance(rows(), pieces_.rows, piece_.rows);
  for (auto axis = axes_.rbegin() + 2; axis != axes_.rend(); ++axis) advance(*axis, axis->size, 1);
  return offsets;
}

}  // namespace npuc::kernels::tuned
