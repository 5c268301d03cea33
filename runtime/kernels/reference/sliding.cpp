#include "runtime/kernels/reference/sliding.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::reference {

Sliding::Sliding(const ops::Window& window, const Shape& kernel, const Shape& image, const Shape& positions)
    : batch_(image[0]) {
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    axes_[3 - window.rank() + axis] = {image[1 + axis],      positions[1 + axis],    kernel[axis],
                                       window.strides[axis], window.dilations[axis], window.pads_begin[axis],
                                       window.pads_end[axis]};
  }
}

int64_t Sliding::Axis::taps_before(int64_t origin, int64_t coordinate) const {
  return coordinate <= origin ? 0 : std::min(kernel, ceil_div(coordinate - origin, dilation));
}

std::array<int64_t, 3> Sliding::origins(int64_t& position) const {
  std::array<int64_t, 3> result{};
  for (int axis = 2; axis >= 0; --axis) {
    result[axis] = position % axes_[axis].positions * axes_[axis].stride - axes_[axis].pad_begin;
    position /= axes_[axis].positions;
  }
  return result;
}

void Sliding::taps_at(int64_t position, std::vector<Tap>& taps) const {
  const std::array<int64_t, 3> origin = origins(position);
  std::array<int64_t, 3> begin{};
  std::array<int64_t, 3> end{};
  for (int axis = 0; axis < 3; ++axis) {
    begin[axis] = axes_[axis].taps_before(origin[axis], 0);
    end[axis] = axes_[axis].taps_before(origin[axis], axes_[axis].image);
  }
  const auto& [depth, height, width] = axes_;
  taps.clear();
  for (int64_t z = begin[0]; z < end[0]; ++z) {
    for (int64_t y = begin[1]; y < end[1]; ++y) {
      const int64_t plane = position * depth.image + origin[0] + z * depth.dilation;
      const int64_t row = plane * height.image + origin[1] + y * height.dilation;
      for (int64_t x = begin[2]; x < end[2]; ++x) {
        taps.push_back(
            {(z * height.kernel + y) * width.kernel + x, row * width.image + origin[2] + x * width.dilation});
      }
    }
  }
}

int64_t Sliding::padded_taps_at(int64_t position) const {
  const std::array<int64_t, 3> origin = origins(position);
  int64_t count = 1;
  for (int axis = 0; axis < 3; ++axis) {
    count = checked_mul(count, axes_[axis].taps_before(origin[axis], axes_[axis].image + axes_[axis].pad_end));
  }
  return count;
}

}  // namespace npuc::kernels::reference
