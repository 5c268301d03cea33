#include "runtime/kernels/tuned/conv_steps.h"

#include <algorithm>
#include <numeric>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

bool are_in_one_line(const Tap& a, const Tap& b) { return a.offset[0] == b.offset[0] && a.offset[1] == b.offset[1]; }

// Calls visit(first tap of its step, tap), where a step takes the taps of a line within that many pixels.
template <class Visit>
void for_each_tap(const Phase& phase, int64_t pixels, Visit visit) {
  const Tap* first = nullptr;
  for (const Tap& tap : phase.taps) {
    if (first == nullptr || !are_in_one_line(*first, tap) || tap.offset[2] >= first->offset[2] + pixels) first = &tap;
    visit(*first, tap);
  }
}

// Calls visit(pixel), from the axis's lowest, for the start of every step.
template <class Visit>
void for_each_start(const ConvGeometry& geometry, const Interleaving& interleaving, Visit visit) {
  for (const Phase& phase : geometry.phases) {
    for_each_tap(phase, 4 / interleaving.staging.to_bytes * interleaving.dilation,
                 [&](const Tap& first, const Tap& /*unused*/) { visit(first.offset[2] - geometry.axes[2].lowest); });
  }
}

int32_t data_offset(const Tap& tap, const ConvGeometry& geometry, const Point& strides) {
  int64_t offset = 0;
  for (size_t i = 0; i < strides.size(); ++i) offset += (tap.offset[i] - geometry.axes[i].lowest) * strides[i];
  return static_cast<int32_t>(offset);
}

// Taps whose inputs are adjacent share a run, which is then rounded up to whole steps with zero weights.
PhaseSteps dense_steps(const ConvGeometry& geometry, const Phase& phase, const ProductForm& form,
                       const Point& strides) {
  PhaseSteps steps;
  auto& [runs, rows] = steps;
  int64_t end = -1;
  const auto finish_step = [&] { steps.rows.resize(round_up(std::ssize(steps.rows), form.step_inputs()), kNoWeight); };
  for (const Tap& tap : phase.taps) {
    const int32_t offset = data_offset(tap, geometry, strides);
    if (offset != end) {
      finish_step();
      runs.push_back({offset});
    }
    for (int64_t input = 0; input < geometry.group_inputs; ++input)
      rows.push_back(tap.weights + input * geometry.input_stride);
    end = offset + geometry.group_inputs * form.staging.to_bytes;
    runs.back().steps = static_cast<int32_t>(ceil_div(end - runs.back().offset, 4));
  }
  finish_step();
  return steps;
}

}  // namespace

Interleaving interleaving_for(const ConvGeometry& geometry, const ProductForm& form) {
  const Staging& staging = form.staging;
  Interleaving result{staging, (form.staged_zero + staging.shift) ^ staging.flip, geometry.axes[2].input};
  int64_t spacing = 0;
  for (const Phase& phase : geometry.phases) {
    for (size_t i = 1; i < phase.taps.size(); ++i) {
      const Tap& before = phase.taps[i - 1];
      if (are_in_one_line(before, phase.taps[i]))
        spacing = std::gcd(spacing, phase.taps[i].offset[2] - before.offset[2]);
    }
  }
  result.dilation = std::max<int64_t>(spacing, 1);
  bool are_even = result.dilation == 1 && geometry.axes[2].input_step % 2 == 0;
  for_each_start(geometry, result, [&](int64_t pixel) { are_even = are_even && pixel % 2 == 0; });
  if (are_even) result.step = 2;
  return result;
}

int64_t entries_for(const ConvGeometry& geometry, const Interleaving& interleaving, int64_t positions) {
  int64_t last = 0;
  for_each_start(geometry, interleaving, [&](int64_t pixel) { last = std::max(last, pixel); });
  return ((positions - 1) * geometry.axes[2].input_step + last) / interleaving.step + 1;
}

PhaseSteps steps_of(const ConvGeometry& geometry, const Phase& phase, const ProductForm& form,
                    const std::optional<Interleaving>& interleaving, const Point& strides) {
  if (!geometry.is_depthwise()) return dense_steps(geometry, phase, form, strides);
  const Interleaving how = interleaving.value_or(Interleaving{});
  const Point pixel_strides = {strides[0], strides[1], strides[2] / how.step};
  PhaseSteps steps;
  for_each_tap(phase, form.step_inputs() * how.dilation, [&](const Tap& first, const Tap& tap) {
    if (&tap == &first) {
      steps.runs.push_back({data_offset(tap, geometry, pixel_strides), 1});
      steps.rows.resize(steps.rows.size() + form.step_inputs(), kNoWeight);
    }
    steps.rows.end()[-1 - (tap.offset[2] - first.offset[2]) / how.dilation] = tap.weights;
  });
  return steps;
}

}  // namespace npuc::kernels::tuned
