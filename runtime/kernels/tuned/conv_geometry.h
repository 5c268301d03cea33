#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/ir/op.h"

// Conv, ConvTranspose, FullyConnected and a MatMul by one matrix, all as the same walk over three spatial axes.
//
// The walk visits positions. At position q a tap reads the input at q * input_step + the tap's offset, and the sum goes
// to the output at q * output_step + the phase. A Conv has one phase. A ConvTranspose has one for each remainder of the
// output coordinate by the stride, with only the taps that land there, so no zeros are stuffed between its inputs.
namespace npuc::kernels::tuned {

using Point = std::array<int64_t, 3>;

struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t input_step = 1;
  int64_t output_step = 1;
  int64_t lowest = 0;  // Of all the taps' offsets.
  int64_t highest = 0;

  int64_t positions(int64_t phase = 0) const { return (output - phase + output_step - 1) / output_step; }

  // The inputs that this many positions read, padding included.
  int64_t reach(int64_t count) const { return (count - 1) * input_step + highest - lowest + 1; }

  bool reads_padding() const { return lowest < 0 || lowest + reach(positions()) > input; }
};

struct Tap {
  Point offset;
  int64_t weights;  // The index of its first weight.
};

struct Phase {
  Point origin;
  std::vector<Tap> taps;  // In the order of their inputs.
};

struct ConvGeometry {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  std::array<ConvAxis, 3> axes;
  std::vector<Phase> phases;

  // Between a tap's weights.
  int64_t group_stride = 0;
  int64_t input_stride = 0;
  int64_t output_stride = 0;

  int64_t inputs() const { return groups * group_inputs; }
  int64_t outputs() const { return groups * group_outputs; }
  bool is_depthwise() const { return groups > 1 && group_inputs == 1 && group_outputs == 1; }

  // The index of a weight, from its tap's first.
  int64_t column_offset(int64_t output) const {
    return output / group_outputs * group_stride + output % group_outputs * output_stride;
  }

  bool is_one_matrix() const { return groups == 1 && phases.size() == 1 && phases[0].taps.size() == 1; }
  int64_t positions() const { return batch * axes[0].positions() * axes[1].positions() * axes[2].positions(); }

  // Sets each axis's lowest and highest from the taps that are left.
  void measure_taps();
};

std::optional<ConvGeometry> geometry_of(const Op& op, const Signature& signature);

}  // namespace npuc::kernels::tuned
