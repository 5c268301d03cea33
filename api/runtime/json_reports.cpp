// `inspect --json` and `bench --json`. Users script against these fields.
#include <nlohmann/json.hpp>

#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/ir/ops/weighted.h"
#include "npuc/bench.h"
#include "runtime/interpreter/interpreter.h"
#include "serializer/context/serializer.h"

namespace npuc {
namespace {

using Json = nlohmann::json;

std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

// JSON has no infinity, so an unbounded clamp, say, is null.
Json attributes_json(const Op& op) {
  Json json = Json::object();
  for (const Attribute& attribute : op.attributes()) {
    json[attribute.name] = std::visit([](const auto& value) { return Json(value); }, attribute.value);
  }
  return json;
}

Json encoding_json(const Encoding& encoding) {
  Json json = {{"scale", encoding.scale},
               {"zero_point", encoding.zero_point},
               {"axis", encoding.axis ? Json(*encoding.axis) : Json()},
               {"bits", encoding.bits},
               {"block_size", encoding.is_per_block() ? Json(encoding.block_size) : Json()}};
  if (const std::optional<BlockExpansion>& expansion = encoding.expansion) {
    json["lpbq"] = {{"channel_axis", expansion->channel_axis},
                    {"channel_scale", expansion->channel_scale},
                    {"multiplier", expansion->multiplier}};
  }
  return json;
}

Json tensor_json(const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  Json origins = Json::array();
  for (const Origin& origin : graph.origins(value)) {
    origins.push_back({{"name", origin.name}, {"shape", origin.shape}, {"permutation", origin.permutation}});
  }
  return {{"dtype", name_of(type.dtype)},
          {"shape", type.shape},
          {"constant", graph.constant(value) != nullptr},
          {"encoding", type.encoding ? encoding_json(*type.encoding) : Json()},
          {"origins", std::move(origins)}};
}

Json op_json(const Graph& graph, const PlacedNode& placed, Device device) {
  const Node& node = graph.node(placed.id);
  const Signature signature = graph.signature(node);
  const auto names = [&](const std::vector<ValueId>& values) {
    Json json = Json::array();
    for (const ValueId value : values) json.push_back(graph.value_name(value));
    return json;
  };
  Json json = {{"type", node.op.qnn_name(signature)},
               {"inputs", names(node.inputs)},
               {"outputs", names(node.outputs)},
               {"attributes", attributes_json(node.op)},
               {"sources", node.sources},
               {"multiply_adds", ops::multiply_adds(node.op, signature)}};
  if (device == Device::kCpu) json["reason"] = placed.reason;
  return json;
}

Json graph_json(const LoweredGraph& lowered) {
  const Graph& graph = lowered.graph;
  Json json = {{"name", graph.name},        {"inputs", Json::array()},
               {"outputs", Json::array()},  {"arena_bytes", arena_bytes(lowered)},
               {"tensors", Json::object()}, {"partitions", Json::array()}};
  for (const Port& port : graph.inputs()) json["inputs"].push_back(port.name);
  for (const Port& port : graph.outputs()) json["outputs"].push_back(port.name);
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    json["tensors"][graph.value_name(value)] = tensor_json(graph, value);
  }
  for (const Partition& partition : lowered.partitions) {
    Json ops = Json::array();
    for (const PlacedNode& placed : partition.nodes) ops.push_back(op_json(graph, placed, partition.device));
    json["partitions"].push_back({{"device", to_string(partition.device)}, {"ops", std::move(ops)}});
  }
  return json;
}

}  // namespace

std::string CompiledModel::to_json() const {
  const Program& program = program_of(*this);
  Json graphs = Json::array();
  for (const auto& [lowered, shipped] : program.entries) graphs.push_back(graph_json(lowered));
  Json state = Json::object();
  for (const StatePair& pair : program.state) state[pair.output] = pair.input;
  return dump({{"format_version", state_->open_foreign ? Json() : Json(state_->format_version)},
               {"target", program.target},
               {"constant_bytes", state_->open_foreign ? Json() : Json(constant_bytes(program))},
               {"metadata", program.entries[0].host.graph.metadata},
               {"state", std::move(state)},
               {"graphs", std::move(graphs)}});
}

std::string BenchReport::to_json() const {
  Json json = {{"graph", graph},     {"kernels", kernels}, {"threads", threads},    {"runs", runs},
               {"load_ms", load_ms}, {"min_ms", min_ms},   {"median_ms", median_ms}};
  for (const OpTime& op : profile) {
    json["profile"].push_back({{"type", op.type},
                               {"sources", op.sources},
                               {"kernel", op.kernel},
                               {"multiply_adds", op.multiply_adds},
                               {"min_ms", op.min_ms}});
  }
  return dump(json);
}

}  // namespace npuc
