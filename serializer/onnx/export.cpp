#include "serializer/onnx/export.h"

#include <algorithm>

#include "core/ir/naming.h"
#include "core/ir/ops/normalization.h"
#include "frontend/file/writer.h"
#include "serializer/onnx/exporters.h"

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

// An opset, and the IR version that came with it.
struct Versions {
  int64_t opset;
  int64_t ir;
};

// Opset 21 by default, since more tools read it. An RMSNorm needs opset 23, since as separate ops it would square large
// values in fp16.
Versions versions_for(const Graph& graph) {
  const auto is_rms_norm = [&](NodeId id) {
    const auto* norm = graph.node(id).op.get_if<ops::LayerNorm>();
    return norm != nullptr && norm->rms;
  };
  return std::ranges::any_of(graph.sorted_nodes(), is_rms_norm) ? Versions{23, 11} : Versions{21, 10};
}

}  // namespace
}  // namespace frontend

frontend::Model to_onnx_model(Graph graph) {
  name_values(graph);
  frontend::GraphWriter writer(graph);
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    try {
      require(!node.op.is_channels_last(), "internal error: ONNX has no channels-last form");
      writer.begin(node);
      writer.end(frontend::all_exporters()(node.op, writer));
    } catch (const Error& error) {
      fail("cannot write {} as ONNX: {}", describe(node), error.what());
    }
  }
  const frontend::Versions versions = frontend::versions_for(graph);
  return {versions.ir, {{"", versions.opset}}, std::move(writer).finish(), {}, {}, graph.metadata};
}

void export_onnx(const Graph& graph, OutputFiles& files, const std::string& path) {
  frontend::write_model(to_onnx_model(graph), files, path);
}

std::string export_onnx(const Graph& graph) { return frontend::serialize_model(to_onnx_model(graph)); }

}  // namespace npuc
