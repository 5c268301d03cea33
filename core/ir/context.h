#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"

// What the compiler hands to the serializer, and the serializer to the interpreter.
namespace npuc {

enum class Device : uint8_t { kNpu, kCpu };

inline std::string_view to_string(Device device) { return device == Device::kNpu ? "npu" : "cpu"; }

struct PlacedNode {
  NodeId id;
  std::string reason;  // Why it is on the CPU.
};

struct Partition {
  Device device = Device::kNpu;
  std::vector<PlacedNode> nodes;
};

// A graph that can be run. Its layout-bound ops are channels last, it has been through name_values(), and the
// partitions list every node once, in an order in which they can run.
struct LoweredGraph {
  Graph graph;
  std::vector<Partition> partitions;
};

struct Context {
  std::string target;  // As the user may name it: "v73", "SM8650".
  std::vector<LoweredGraph> graphs;
};

}  // namespace npuc
