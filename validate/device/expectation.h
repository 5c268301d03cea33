#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::device {

using Tensors = std::vector<Tensor>;

struct Verdict {
  // In order of badness.
  enum class Kind : uint8_t {
    kRight,
    kDoubtful,   // Rounding could explain the difference, and could hide a fault too. Shorter stretches will tell.
    kUnchecked,  // The time ran out.
    kWrong,
  };

  Kind kind = Kind::kRight;
  double sqnr_db = 0;   // Of the worst real output, against the host.
  std::string symptom;  // What is wrong: "the simulator is at 2.1 dB to the host".
};

// What a stretch (a part of a graph) should give, and how far rounding alone may take it from that.
//
// HTP's rounding is not public, and a network may amplify one step of difference until nothing agrees. So the host runs
// the stretch twice: exactly, and as a device might, in fp16 and with each result moved by a step. The simulator is
// held to a multiple of the distance between those two.
class Expectation {
 public:
  // The graph is channels first. `samples` has a list of inputs for each sample.
  Expectation(const Graph& stretch, std::span<const Tensors> samples);

  Verdict judge(std::span<const Tensors> outputs) const;

 private:
  std::vector<Tensors> exact_;
  std::vector<double> rounding_noise_;  // For each output: a sum of squares, or for integers a count.
  double approximation_share_;
  // Some op is discontinuous, like Round or ArgMax, and can turn a small difference into a large one.
  bool has_jumps_ = false;
};

// Whether the node is a float Sigmoid, Tanh or Gelu that HTP would fuse into the op before it. The result is then off
// by thousandths, however small it is.
bool is_coarse_when_fused(const Graph& graph, const Node& node);

// The outputs on the host, in fp32.
std::vector<Tensors> run_on_host(const Graph& graph, std::span<const Tensors> samples);

}  // namespace npuc::device
