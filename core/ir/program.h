#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "core/ir/state.h"

// The Program, which is the compiler's result. The context binary, the legal ONNX and the device file are its three
// serializations.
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

// The graphs for one set of input shapes. Both give the same bits, and have the same nodes on the CPU.
struct Entry {
  LoweredGraph host;
  Graph shipped;  // Channels first, as ONNX has it. A context binary does not hold it.
};

struct Program {
  std::string target;          // As the user may name it: "v73", "SM8650".
  std::vector<Entry> entries;  // They share their constants' bytes.
  std::vector<StatePair> state;
};

}  // namespace npuc
