#pragma once

#include "core/ir/attributes.h"

namespace npuc::ops {

// How a kernel slides. Each list has an entry for each spatial axis.
struct Window {
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints pads_end;

  // Stride 1, no dilation, no padding.
  static Window plain(int64_t rank) { return {Ints(rank, 1), Ints(rank, 1), Ints(rank, 0), Ints(rank, 0)}; }

  int64_t rank() const { return std::ssize(strides); }
  bool is_padded() const;
  bool is_dilated() const;

  // The input positions from a kernel's first tap to its last.
  int64_t extent(int64_t axis, int64_t kernel) const;

  // With ceil_mode, a last window that would start in the end padding is left out.
  Shape output_size(const Shape& input, const Shape& kernel, bool ceil_mode = false) const;

  void check(const Shape& kernel) const;
  void fields(Fields& field);

  bool operator==(const Window&) const = default;
};

}  // namespace npuc::ops
