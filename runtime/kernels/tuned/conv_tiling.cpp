#include "runtime/kernels/tuned/conv_tiling.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

// Rough figures for a core of the last ten years, in cycles and bytes. Results do not depend on them.
constexpr double kFirstCacheBytes = 28 << 10;
constexpr double kSecondCacheBytes = 256 << 10;
constexpr double kTaskCycles = 500;
constexpr double kPanelCycles = 60;
constexpr double kLineCycles = 40;
constexpr double kResultCycles = 5;
constexpr double kStagedBytesPerCycle = 16;
constexpr double kWeightBytesPerCycle = 24;
constexpr int64_t kDepthwiseSlice = 64;

// Sizes that cut the count into 1, 2, 3, 4, 6, 8, 12... nearly equal parts.
Ints part_sizes(int64_t count) {
  Ints sizes;
  for (int64_t parts = 1; parts <= count; parts += std::max<int64_t>(1, std::bit_floor<uint64_t>(parts) / 2)) {
    if (sizes.empty() || sizes.back() != ceil_div(count, parts)) sizes.push_back(ceil_div(count, parts));
  }
  if (sizes.back() != 1) sizes.push_back(1);
  return sizes;
}

double estimate(const ConvTiling& tiling, const ConvGeometry& geometry, const ConvCosts& costs, const Host& host) {
  const auto steps = static_cast<double>(costs.steps);
  const Microkernels& isa = *host.microkernels;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t panels = ceil_div(tiling.slice_outputs, isa.columns);
  double tasks = real(geometry.batch * ceil_div(geometry.outputs(), tiling.slice_outputs) *
                      ceil_div(panels, tiling.panels_per_task));
  double pixels = 1;
  double fill = 1;  // Boxes at the edges are smaller.
  int64_t rows = 1;
  for (size_t i = 0; i < 3; ++i) {
    const int64_t positions = geometry.axes[i].positions();
    tasks *= real(ceil_div(positions, tiling.box[i]));
    fill *= real(positions) / real(round_up(positions, tiling.box[i]));
    pixels *= real(geometry.axes[i].reach(tiling.box[i]));
    rows *= tiling.box[i];
  }
  const double phases = real(std::ssize(geometry.phases));
  const double data_bytes = pixels * real(tiling.slice_inputs * costs.staged_bytes);
  const double result_bytes =
      real(rows * std::min(tiling.panels_per_task * isa.columns, tiling.slice_outputs) * costs.output_bytes) * phases;
  const double paid_rows = real(rows % costs.gemm.rows == 1 ? rows + 1 : round_up(rows, costs.gemm.rows / 2));

  double slowdown = data_bytes + result_bytes / 2 > kFirstCacheBytes ? (geometry.is_depthwise() ? 1.25 : 1.02) : 1;
  slowdown += 0.25 * std::max(0.0, std::log2((data_bytes + result_bytes) / kSecondCacheBytes));
  const double panel = paid_rows * (steps + kResultCycles * phases) * slowdown + kPanelCycles * phases +
                       steps * real(4 * isa.columns) / kWeightBytesPerCycle;
  const double lines = pixels / real(geometry.axes[2].reach(tiling.box[2]));
  const double task =
      kTaskCycles + kLineCycles * lines + data_bytes / kStagedBytesPerCycle + real(tiling.panels_per_task) * panel;

  // The last task of the slowest thread may run alone.
  return host.threads == 1 ? tasks * task * fill : (std::ceil(tasks / host.threads) * fill + 0.1) * task;
}

}  // namespace

ConvTiling choose_tiling(const ConvGeometry& geometry, const ConvCosts& costs, const Host& host) {
  const Microkernels& isa = *host.microkernels;
  ConvTiling tiling{.slice_inputs = geometry.group_inputs, .slice_outputs = geometry.group_outputs};
  if (geometry.is_depthwise()) {
    const int64_t slices = std::max<int64_t>(1, (geometry.groups + kDepthwiseSlice / 2) / kDepthwiseSlice);
    tiling.slice_inputs = tiling.slice_outputs =
        std::min(geometry.groups, round_up(ceil_div(geometry.groups, slices), isa.columns));
  }
  const int64_t panels = ceil_div(tiling.slice_outputs, isa.columns);

  ConvTiling best;
  double least = 0;
  const auto consider = [&](const Point& box) {
    tiling.box = box;
    for (const int64_t count : geometry.is_depthwise() ? Ints{panels} : part_sizes(panels)) {
      tiling.panels_per_task = std::min(panels, round_up(count, costs.gemm.panels));
      const double cycles = estimate(tiling, geometry, costs, host);
      if (best.panels_per_task == 0 || cycles < least) best = tiling, least = cycles;
    }
  };
  const auto& [depth, height, width] = geometry.axes;
  for (const int64_t planes : part_sizes(depth.positions())) {
    for (const int64_t lines : part_sizes(height.positions())) {
      for (const int64_t length : part_sizes(width.positions())) {
        consider({planes, lines, length});
        if (lines == 1) consider({planes, 1, std::min(round_up(length, costs.gemm.rows), width.positions())});
      }
    }
  }
  return best;
}

}  // namespace npuc::kernels::tuned
