#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc {

struct NamedType {
  std::string name;
  TensorType type;
  bool is_state = false;  // An input that an output feeds, so the data need only have its first value, if that.
};

// The edges of a graph.
struct Interface {
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;

  static Interface of(const Graph& graph);

  // Marks the input as state. Fails on a name that is unknown or used twice, and on types that differ.
  void link_state(const std::string& output, const std::string& input);
};

std::vector<std::string> names_of(const std::vector<NamedType>& ports);

// The number of ports if there is no such name.
size_t index_of_port(const std::vector<NamedType>& ports, const std::string& name);

// "'x' float32[1,3], 'mask' int64[1]"
std::string describe_ports(const std::vector<NamedType>& ports);

}  // namespace npuc
