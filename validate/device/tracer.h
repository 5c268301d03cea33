#pragma once

#include <span>
#include <vector>

#include "core/rewrite/subgraph.h"
#include "validate/device/simulator.h"

namespace npuc::device {

using Stretch = std::vector<NodeId>;  // In an order in which they can run.

struct Fault {
  Stretch nodes;
  std::string symptom;
};

// A stretch as a graph of its own, with what the host gave it on each sample.
struct Trial {
  Graph graph;
  std::vector<Tensors> samples;
};

// Finds the smallest stretches of one graph that are wrong. Each is judged on the host's own inputs, so that no error
// carries over from the ops before it.
class Tracer {
 public:
  // With no samples, only compiling is judged. Once the simulator has spent `deadline` seconds, nothing is divided
  // further. The arguments must outlive it.
  Tracer(const Graph& graph, std::span<const Tensors> samples, Simulator& simulator, double deadline)
      : graph_(graph), samples_(samples), simulator_(simulator), deadline_(deadline) {}

  Trial trial_of(const Stretch& nodes);

  Verdict judge(const Stretch& nodes);
  Verdict judge(const Graph& changed, const Trial& trial);

  // Follows up a verdict on the stretch.
  void trace(const Stretch& nodes, const Verdict& verdict);

  const std::vector<Fault>& faults() const { return faults_; }
  const std::vector<NodeId>& unchecked() const { return unchecked_; }

 private:
  bool has_time() const { return simulator_.seconds_spent() < deadline_; }
  Fault shrunk(Fault fault);
  bool comes_from_cutting(const Fault& fault);
  bool meets_a_fault(const Stretch& nodes) const;
  const Tensor& host_value(size_t sample, ValueId value);

  const Graph& graph_;
  std::span<const Tensors> samples_;
  Simulator& simulator_;
  double deadline_;
  std::vector<Tensors> values_;  // By sample and value, once one is needed.
  std::vector<Fault> faults_;
  std::vector<NodeId> unchecked_;
};

double seconds_to_simulate(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace npuc::device
