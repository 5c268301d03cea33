#include "core/ir/cpu_layers.h"

#include <algorithm>
#include <set>
#include <string>

#include <nlohmann/json.hpp>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/support/text.h"

namespace npuc {
namespace {

constexpr const char* kCpuLayersKey = "npuc.cpu_layers";  // A JSON list of names.
constexpr const char* kReason = "[precision] It was given float32, which only the CPU has.";

std::set<std::string> cpu_layers_of(const Graph& graph) {
  const auto found = graph.metadata.find(kCpuLayersKey);
  try {
    if (found != graph.metadata.end()) return nlohmann::json::parse(found->second).get<std::set<std::string>>();
  } catch (const nlohmann::json::exception&) {
    fail("the model's metadata {} is not a JSON list of names", quote(kCpuLayersKey));
  }
  return {};
}

// Where a layer is written as several ONNX nodes, all but one are named LAYER/OP.
bool belongs_to(const std::set<std::string>& layers, const Node& node) {
  if (node.sources.empty() || node.op.is<ops::Convert>()) return false;
  const std::string& name = node.sources[0];
  return layers.contains(name) || layers.contains(name.substr(0, name.rfind('/')));
}

bool is_view(const Node& node) { return node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>(); }

bool reaches_one_of(const std::set<std::string>& layers, const Graph& graph, const Node& view) {
  return std::ranges::any_of(graph.uses(view.output()), [&](Use use) {
    const Node& reader = graph.node(use.node);
    return is_view(reader) ? reaches_one_of(layers, graph, reader) : belongs_to(layers, reader);
  });
}

}  // namespace

void set_cpu_layers(Graph& graph, const Sources& layers) {
  graph.metadata.erase(kCpuLayersKey);
  if (!layers.empty())
    graph.metadata[kCpuLayersKey] =
        nlohmann::json(layers).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

bool pin_cpu_layers(Graph& graph) {
  const std::set<std::string> layers = cpu_layers_of(graph);
  if (layers.empty()) return false;
  bool changed = false;
  const auto pin_where = [&](const auto& holds) {
    for (const NodeId id : graph.sorted_nodes()) {
      if (!graph.node(id).cpu_reason.empty() || !holds(graph.node(id))) continue;
      graph.pin_to_cpu(id, kReason);
      changed = true;
    }
  };
  pin_where([&](const Node& node) { return !is_view(node) && belongs_to(layers, node); });
  pin_where([&](const Node& node) {
    if (!is_view(node)) return false;
    const Node* producer = graph.producer(node.input());
    if (producer == nullptr) return reaches_one_of(layers, graph, node);
    return !producer->cpu_reason.empty() && (graph.is_output(node.output()) || reaches_one_of(layers, graph, node));
  });
  return changed;
}

}  // namespace npuc
