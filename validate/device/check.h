#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/report.h"
#include "validate/device/speed_fallback.h"
#include "validate/device/tracer.h"

// The device check: runs a device file in Qualcomm's simulator, and mends the ops that come out wrong.
namespace npuc::device {

struct CheckOptions {
  HtpSettings settings;
  // The time limit for simulating parts that show no fault. Tracing a fault may take a few times as long.
  double seconds = 0;
  int64_t max_memory = 0;
  bool allows_cpu = true;
  std::function<Graph(Graph)> legalize;  // Brings a mended graph back to the forms that ship.
  SpeedUp speed_up;
  std::function<void(const Trial&)> on_fault;
  std::function<void()> on_wait;
};

struct CheckedFile {
  Graph plain;  // The mended graph, before the speed passes.
  Graph graph;  // `plain` after the speed passes: the graph that ships.
  DeviceFile file;
  Report mends;
  std::optional<double> sqnr_db;  // If the whole file was simulated: its worst output, against the host.
  int64_t samples = 0;
  int64_t repeated_ops = 0;  // Ops that were not simulated, but repeat one that was.
  Sources unchecked;
};

// With no samples nothing is simulated, but what Qualcomm's compiler fails on is still traced and mended. Fails, naming
// the nodes, on a fault that nothing mends.
CheckedFile check_and_mend(Graph plain, std::vector<Tensors> samples, const CheckOptions& options);

}  // namespace npuc::device
