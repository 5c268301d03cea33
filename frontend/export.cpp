#include "frontend/export.h"

#include <utility>

#include "frontend/exporters/exporters.h"
#include "frontend/file/writer.h"
#include "ir/naming.h"
#include "ir/ops/conversion.h"
#include "ir/ops/movement.h"
#include "ir/ops/weighted.h"

namespace npuc {
namespace frontend {

const Exporters& all_exporters() {
  static const Exporters kExporters = [] {
    Exporters table;
    for (const auto add : {add_elementwise_exporters, add_movement_exporters, add_reduction_exporters,
                           add_sampling_exporters, add_weighted_exporters}) {
      add(table);
    }
    return table;
  }();
  return kExporters;
}

namespace {

constexpr int64_t kExportedIrVersion = 10;  // The one that came with opset 21.

// Qualcomm's compiler narrows the second of two uint16 activations to 8 bits, and keeps all 16 only of an int16. The
// same real values are one Convert away, or none if a Convert is there already.
void make_second_operands_signed(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    if (graph.is_removed(id) || !graph.node(id).op.is<ops::MatMul>()) continue;
    const Node& node = graph.node(id);
    const ValueId operand = node.input(1);
    const std::optional<Encoding>& encoding = graph.encoding(operand);
    if (!encoding || encoding->dtype != DataType::kUInt16 || !encoding->is_per_tensor() || !encoding->is_symmetric() ||
        graph.constant(operand) != nullptr)
      continue;
    const Node* convert = graph.producer_if<ops::Convert>(operand);
    ValueId source = convert != nullptr && graph.encoding(convert->input()) ? convert->input() : operand;
    const Encoding signed_encoding = Encoding::per_tensor(DataType::kInt16, encoding->scale[0], 0);
    ops::MatMul product = node.op.get<ops::MatMul>();
    if (std::exchange(product.transpose_b, false)) {
      const int64_t rank = graph.type(source).rank();
      source = graph.add(ops::Transpose{moving_axis(rank, rank - 1, rank - 2)}, {source}, node.sources,
                         graph.encoding(source));
    }
    const ValueId second = graph.add(ops::Convert{}, {source}, node.sources, signed_encoding);
    const ValueId old_result = node.output();
    const ValueId result = graph.add(product, {node.input(0), second}, node.sources, graph.encoding(old_result));
    for (const Origin& origin : graph.origins(old_result)) graph.add_origin(result, origin);
    graph.set_value_name(result, graph.value_name(old_result));
    graph.replace_uses(old_result, result);
    graph.remove_if_dead(old_result);
  }
}

Model to_model(Graph graph) {
  make_second_operands_signed(graph);
  name_values(graph);
  GraphWriter writer(graph);
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    try {
      require(!node.op.is_channels_last(), "internal error: ONNX has no channels-last form");
      writer.begin(node);
      writer.end(all_exporters()(node.op, writer));
    } catch (const Error& error) {
      fail("cannot write {} as ONNX: {}", describe(node), error.what());
    }
  }
  return {kExportedIrVersion, {{"", kExportedOpset}}, std::move(writer).finish()};
}

}  // namespace
}  // namespace frontend

void export_onnx(const Graph& graph, AtomicFile& file) { frontend::write_model(frontend::to_model(graph), file); }

std::string export_onnx(const Graph& graph) { return frontend::serialize_model(frontend::to_model(graph)); }

}  // namespace npuc
