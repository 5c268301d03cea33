#pragma once

#include <string>

#include "core/ir/naming.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "core/ir/program.h"
#include "serializer/context/serializer.h"

namespace npuc {

// Quantize and a FullyConnected with this weight [2,4] on the NPU, then a Clamp on the CPU.
inline LoweredGraph sample_graph(const Encoding& weight_encoding, int64_t batch = 1) {
  LoweredGraph lowered;
  Graph& graph = lowered.graph;
  graph.name = "main";
  const Encoding activation = Encoding::per_tensor(DataType::kUInt16, 0.25F, 30000);
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {batch, 4}});
  const ValueId quantized = graph.add(ops::Convert{}, {x}, {"q"}, activation);
  const TensorType weight_type{weight_encoding.dtype, {2, 4}, weight_encoding};
  const ValueId weight = graph.add_constant(Tensor::from_integers(weight_type, Ints{1, 2, 3, 4, 5, 6, 7, 0}), "w");
  const ValueId product =
      graph.add(ops::FullyConnected{.clamp = {-0.0F, 6}}, {quantized, weight}, {"fc", "relu6"}, activation);
  graph.add_origin(product, {"fc/out", {2, batch, 1}, {1, 0}});
  graph.add_output("y", graph.add(ops::Clamp{ops::Bounds::relu()}, {product}, {"last"}));
  name_values(graph);
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  lowered.partitions = {{Device::kNpu, {{nodes[0]}, {nodes[1]}}}, {Device::kCpu, {{nodes[2], "it was asked for"}}}};
  return lowered;
}

inline Program sample_context() { return {"SM8650", {{sample_graph(Encoding::per_axis(DataType::kInt8, {1, 2}, 0))}}}; }

// The message, or nothing if the file is accepted.
inline std::string refusal(std::span<const std::byte> file) {
  try {
    read_context(Buffer::copy_of(file));
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace npuc
