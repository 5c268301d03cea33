#pragma once

#include <vector>

#include "core/ir/program.h"

namespace npuc {

struct Task {
  Device device;
  std::vector<size_t> after;  // Earlier tasks whose results it reads.
};

struct Stage {
  Device device;
  std::vector<size_t> tasks;  // Ascending.
};

// Groups tasks into stages that can run one after another: the fewest on the NPU, and then the fewest in all.
//
// The stages alternate between the devices, and each task goes into the first one of its device that is not before any
// of its inputs. No grouping does better, since the path that forces the last stage changes device that often.
std::vector<Stage> group_into_stages(const std::vector<Task>& tasks);

}  // namespace npuc
