#include "core/ir/ops/window.h"

#include "core/ir/ops/checks.h"
#include "core/support/checked.h"

namespace npuc::ops {

bool Window::is_padded() const { return pads_begin != Ints(rank(), 0) || pads_end != Ints(rank(), 0); }

bool Window::is_dilated() const { return dilations != Ints(rank(), 1); }

int64_t Window::extent(int64_t axis, int64_t kernel) const {
  return checked_add(checked_mul(kernel - 1, dilations[axis]), 1);
}

Shape Window::output_size(const Shape& input, const Shape& kernel, bool ceil_mode) const {
  check(kernel);
  expect_list(input, rank(), 1, "the input's spatial size");
  Shape output;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    const int64_t padded = pads_begin[axis] + input[axis] + pads_end[axis];
    const int64_t room = padded - extent(axis, kernel[axis]) + (ceil_mode ? strides[axis] - 1 : 0);
    require(room >= 0, "the kernel spans {} along spatial axis {}, and the padded input has only {}",
            extent(axis, kernel[axis]), axis, padded);
    int64_t size = room / strides[axis] + 1;
    if (ceil_mode && (size - 1) * strides[axis] >= pads_begin[axis] + input[axis]) --size;
    output.push_back(size);
  }
  return output;
}

void Window::check(const Shape& kernel) const {
  const int64_t axes = std::ssize(kernel);
  require(axes >= 1 && axes <= 3, "it has {} spatial axes, and 1 to 3 are supported", axes);
  expect_list(kernel, axes, 1, "the kernel size");
  expect_list(strides, axes, 1, "strides");
  expect_list(dilations, axes, 1, "dilations");
  expect_list(pads_begin, axes, 0, "the padding before");
  expect_list(pads_end, axes, 0, "the padding after");
}

void Window::fields(Fields& field) {
  field("strides", strides);
  field("dilations", dilations);
  field("pads_begin", pads_begin);
  field("pads_end", pads_end);
}

}  // namespace npuc::ops
