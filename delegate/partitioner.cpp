#include "delegate/partitioner.h"

#include <algorithm>

namespace npuc {
namespace {

std::vector<Stage> earliest_stages(const std::vector<Task>& tasks, Device first) {
  const Device second = first == Device::kNpu ? Device::kCpu : Device::kNpu;
  std::vector<Stage> stages;
  std::vector<size_t> stage_of;
  for (const Task& task : tasks) {
    size_t stage = 0;
    for (const size_t earlier : task.after) stage = std::max(stage, stage_of[earlier]);
    if ((stage % 2 == 0) != (task.device == first)) ++stage;
    while (stages.size() <= stage) stages.push_back({stages.size() % 2 == 0 ? first : second, {}});
    stages[stage].tasks.push_back(stage_of.size());
    stage_of.push_back(stage);
  }
  std::erase_if(stages, [](const Stage& stage) { return stage.tasks.empty(); });
  return stages;
}

std::pair<int64_t, size_t> cost(const std::vector<Stage>& stages) {
  return {std::count_if(stages.begin(), stages.end(), [](const Stage& stage) { return stage.device == Device::kNpu; }),
          stages.size()};
}

}  // namespace

std::vector<Stage> group_into_stages(const std::vector<Task>& tasks) {
  std::vector<Stage> npu_first = earliest_stages(tasks, Device::kNpu);
  std::vector<Stage> cpu_first = earliest_stages(tasks, Device::kCpu);
  return cost(cpu_first) < cost(npu_first) ? std::move(cpu_first) : std::move(npu_first);
}

}  // namespace npuc
