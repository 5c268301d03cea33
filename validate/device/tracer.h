#pragma once

#include <span>
#include <vector>

#include "core/rewrite/subgraph.h"
#include "validate/device/simulator.h"

namespace npuc::device {

using Stretch = std::vector<NodeId>;  // A part of a graph: some nodes, in an order in which they can run.

struct Fault {
  Stretch nodes;
  std::string symptom;
};

// A stretch as a graph of its own, with the inputs that the host computed for it on each sample.
struct Trial {
  Graph graph;
  std::vector<Tensors> samples;
};

// Finds the smallest stretches of one graph that are wrong. Each is judged on the host's own inputs, so that no error
// carries over from the ops before it.
class Tracer {
 public:
  // With no samples, only compiling is judged. Doubtful verdicts are followed up for `seconds` of the simulator's time,
  // and faults for a few times that. The arguments must outlive the tracer.
  Tracer(const Graph& graph, std::span<const Tensors> samples, Simulator& simulator, double seconds)
      : graph_(graph), samples_(samples), simulator_(simulator), began_(simulator.seconds_spent()), seconds_(seconds) {}

  Trial trial_of(const Stretch& nodes);

  Verdict judge(const Stretch& nodes);
  Verdict judge(const Graph& changed, const Trial& trial);

  // trace() narrows a wrong or doubtful verdict down to faults. `origin` says whether the stretch was judged as part of
  // the device file, or cut out of it.
  enum class Origin : uint8_t { kFile, kCut };
  void trace(const Stretch& nodes, const Verdict& verdict, Origin origin);

  const std::vector<Fault>& faults() const { return faults_; }
  const std::vector<NodeId>& unchecked() const { return unchecked_; }

 private:
  bool has_time_for_doubts() const { return simulator_.seconds_spent() < began_ + seconds_; }
  bool has_time() const { return simulator_.seconds_spent() < began_ + 4 * seconds_; }
  Fault shrunk(Fault fault);
  bool comes_from_cutting(const Fault& fault);
  bool meets_a_fault(const Stretch& nodes) const;
  const Tensor& host_value(size_t sample, ValueId value);

  const Graph& graph_;
  std::span<const Tensors> samples_;
  Simulator& simulator_;
  double began_;
  double seconds_;
  std::vector<Tensors> values_;  // The host's results by sample and value, computed on first use.
  std::vector<Fault> faults_;
  std::vector<NodeId> unchecked_;
};

double seconds_to_simulate(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace npuc::device
