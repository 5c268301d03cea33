#include "core/ir/footprint.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc {

int64_t activation_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (graph.constant(value) == nullptr) bytes = std::min(bytes + graph.type(value).real().bytes(), int64_t{1} << 56);
  }
  return bytes;
}

void refuse_huge_tensors(const Graph& graph, const MemoryLimit& limit) {
  for (const Port& port : graph.inputs()) {
    const TensorType& type = graph.type(port.value);
    if (type.bytes() <= limit.bytes()) continue;
    fail("the input {} is {}, which needs {}", quote(port.name), to_string(type), limit.shortfall(type.bytes()));
  }
  for (const NodeId id : graph.sorted_nodes()) {
    for (const ValueId output : graph.node(id).outputs) {
      const TensorType& type = graph.type(output);
      if (type.bytes() <= limit.bytes()) continue;
      fail("{} gives {}, which needs {}", describe(graph.node(id)), to_string(type), limit.shortfall(type.bytes()));
    }
  }
}

}  // namespace npuc
