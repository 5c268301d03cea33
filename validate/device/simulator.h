#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "serializer/device/device_file.h"
#include "validate/device/expectation.h"

namespace npuc::device {

// Compiles graphs into device files, and judges those in Qualcomm's simulator. Verdicts are remembered, from one run of
// npuc to the next, under $XDG_CACHE_HOME/npuc/verdicts.
class Simulator {
 public:
  Simulator(const HtpSettings& settings, int64_t max_memory, std::function<void()> on_wait);

  // Compiles in a new worker, so that the bytes do not depend on earlier requests. Throws a CompileFailure.
  DeviceFile compile(const Graph& graph);

  // Whether `graph`, as a device file, gives on the samples what `meant` gives on the host. If the file is not given,
  // it is compiled. A run that takes over `seconds` leaves it unchecked.
  Verdict judge(const Graph& graph, const Graph& meant, std::span<const Tensors> samples, double seconds,
                const DeviceFile* file = nullptr);

  // Judges only whether Qualcomm's compiler accepts the graph.
  Verdict judge_compiling(const Graph& graph);

  // The processor time that all workers have taken.
  double seconds_spent() const { return spent_ + (runtime_ ? runtime_->seconds_spent() : 0); }

 private:
  OnnxRuntime& runtime(bool must_be_new = false);
  Verdict simulate(const Graph& graph, const Graph& meant, std::span<const Tensors> samples, double seconds,
                   const DeviceFile* file);
  std::string key_of(const Graph& graph, const Graph& meant, std::span<const Tensors> samples);

  HtpSettings settings_;
  int64_t max_memory_;
  std::function<void()> on_wait_;
  std::unique_ptr<OnnxRuntime> runtime_;
  double spent_ = 0;
  std::map<std::string, Verdict> known_;
};

Verdict verdict_on(const CompileFailure& failure);

// A guess at the processor time that the simulator takes to run the node once.
double seconds_to_simulate(const Graph& graph, const Node& node);

}  // namespace npuc::device
