#pragma once

#include <string>
#include <vector>

#include "core/ir/state.h"

namespace npuc {

struct NamedType {
  std::string name;
  TensorType type;
  bool is_state = false;  // An output feeds this input, so the data needs at most its first value.
  // State that the user did not ask for. Values in the data override the fed-back ones.
  bool may_be_fed_by_hand = false;
};

// The inputs and outputs of a graph.
struct Interface {
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;

  std::vector<StatePorts> state;

  // `linked` is the state that the user asked for, and `stored` the state that the model came with.
  static Interface of(const Graph& graph, const std::vector<StatePair>& linked = {},
                      const std::vector<StatePair>& stored = {});
};

std::vector<std::string> names_of(const std::vector<NamedType>& ports);

// The index of the named port, or ports.size() if there is none.
size_t index_of_port(const std::vector<NamedType>& ports, const std::string& name);

// "'x' float32[1,3], 'mask' int64[1]"
std::string describe_ports(const std::vector<NamedType>& ports);

}  // namespace npuc
