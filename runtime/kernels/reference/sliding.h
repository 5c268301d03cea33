#pragma once

#include <array>
#include <vector>

#include "core/ir/ops/window.h"

namespace npuc::kernels::reference {

// A window that slides over an image, with every batch and one to three spatial axes. A pixel or a position is a
// row-major index over the batch and the spatial axes. A ConvTranspose is the same walk with its output as the image.
class Sliding {
 public:
  struct Tap {
    int64_t index;  // Row-major in the kernel.
    int64_t pixel;
  };

  // The shapes are channels last.
  Sliding(const ops::Window& window, const Shape& kernel, const Shape& image, const Shape& positions);

  int64_t positions() const { return batch_ * axes_[0].positions * axes_[1].positions * axes_[2].positions; }
  int64_t kernel_size() const { return axes_[0].kernel * axes_[1].kernel * axes_[2].kernel; }

  // Replaces `taps` by those that fall on the image at this position, in row-major order.
  void taps_at(int64_t position, std::vector<Tap>& taps) const;

  // How many taps fall on the image or on its padding.
  int64_t padded_taps_at(int64_t position) const;

 private:
  struct Axis {
    int64_t image = 1;
    int64_t positions = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_begin = 0;
    int64_t pad_end = 0;

    // How many taps of a window that starts at `origin` lie before the coordinate.
    int64_t taps_before(int64_t origin, int64_t coordinate) const;
  };

  // Where the window starts along each axis. It leaves the batch index in `position`.
  std::array<int64_t, 3> origins(int64_t& position) const;

  int64_t batch_;
  std::array<Axis, 3> axes_;
};

}  // namespace npuc::kernels::reference
