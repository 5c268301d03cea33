#pragma once

#include <array>
#include <vector>

#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {

// An axis of a loop over up to four tensors at once, with a stride in bytes for each.
struct LoopAxis {
  using Offsets = std::array<int64_t, 4>;

  int64_t size = 1;
  Offsets strides{};
};

// The same walk on the fewest axes, but at least two.
std::vector<LoopAxis> merged(const std::vector<LoopAxis>& axes);

struct LoopOperand {
  Shape shape;
  int64_t element_bytes;
};

// The merged axes of an elementwise op. The last operand is its result, to which the others are broadcast.
std::vector<LoopAxis> broadcast_axes(std::span<const LoopOperand> operands);

// For each matrix of the result, the index of the one that it takes from a broadcast operand.
Ints broadcast_matrices(const Shape& operand, const Shape& result);

// Walks some axes in tasks. The last two make the rows that a microkernel takes.
class StridedLoop {
 public:
  StridedLoop(std::vector<LoopAxis> axes, const Host& host);

  int64_t tasks() const { return split_.tasks(); }
  const LoopAxis& rows() const { return axes_.end()[-2]; }
  const LoopAxis& length() const { return axes_.back(); }

  // Calls visit(offsets, extent).
  template <class Visit>
  void for_each(int64_t task, Visit visit) const {
    // Locating divides, which for small pieces takes longer than they do. So whole ones follow each other by a stride.
    const bool are_whole = axes_.size() > 2 && pieces_.rows == 1 && pieces_.length == 1;
    const LoopAxis outer = are_whole ? axes_.end()[-3] : LoopAxis{};
    for (int64_t piece = split_.begin(task), end = piece + split_.count(task); piece < end;) {
      Extent extent{};
      LoopAxis::Offsets offsets = locate(piece, extent);
      for (const int64_t last = std::min(end, (piece / outer.size + 1) * outer.size); piece < last; ++piece) {
        visit(offsets, extent);
        for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += outer.strides[i];
      }
    }
  }

 private:
  LoopAxis::Offsets locate(int64_t piece, Extent& extent) const;

  std::vector<LoopAxis> axes_;
  Extent piece_;   // The size of one,
  Extent pieces_;  // and how many cover the last two axes.
  Split split_;
};

}  // namespace npuc::kernels::tuned
