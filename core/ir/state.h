#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc {

// An output that is an input of the next run, by the ports' names.
struct StatePair {
  std::string output;
  std::string input;

  bool operator==(const StatePair&) const = default;
};

// The same, by the ports' positions.
struct StatePorts {
  size_t output;
  size_t input;
};

// ONNX has no notion of state, so a graph keeps the pairs in its metadata. Pairs that a cut has broken are left out.
std::vector<StatePair> state_of(const Graph& graph);
void set_state(Graph& graph, const std::vector<StatePair>& state);

// The given pairs, and those of `stored` whose input no given pair feeds.
std::vector<StatePair> merged_state(std::vector<StatePair> given, const std::vector<StatePair>& stored);

// Fails on a name that is unknown, on an input that is fed twice, and on types that differ.
std::vector<StatePorts> ports_of(const Graph& graph, const std::vector<StatePair>& state);

}  // namespace npuc
