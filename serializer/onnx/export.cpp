#include "serializer/onnx/export.h"

#include "core/ir/naming.h"
#include "frontend/file/writer.h"
#include "serializer/onnx/exporters.h"
#include "serializer/onnx/provider_forms.h"
#include "serializer/onnx/workarounds.h"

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

Model to_model(Graph graph) {
  put_in_provider_forms(graph);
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
  return {kExportedIrVersion, {{"", kExportedOpset}}, std::move(writer).finish(), {}, {}, graph.metadata};
}

}  // namespace
}  // namespace frontend

void export_onnx(const Graph& graph, OutputFiles& files, const std::string& path) {
  frontend::write_model(frontend::to_model(graph), files, path);
}

void export_for_device(Graph graph, OutputFiles& files, const std::string& path) {
  frontend::work_around_htp_faults(graph);
  frontend::write_model(frontend::to_model(std::move(graph)), files, path);
}

std::string export_onnx(const Graph& graph) { return frontend::serialize_model(frontend::to_model(graph)); }

}  // namespace npuc
