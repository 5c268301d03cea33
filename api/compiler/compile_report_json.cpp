#include <nlohmann/json.hpp>

#include "api/compiler/compile_report.h"

namespace npuc {

std::string compile_report_json(const Context& context, const std::vector<Decision>& decisions) {
  using Json = nlohmann::ordered_json;
  Json report = {{"target", context.target}, {"graphs", Json::array()}, {"decisions", Json::array()}};
  for (const LoweredGraph& lowered : context.graphs) {
    Json partitions = Json::array();
    for (const Partition& partition : lowered.partitions) {
      partitions.push_back({{"device", to_string(partition.device)}, {"op_count", partition.nodes.size()}});
    }
    report["graphs"].push_back({{"name", lowered.graph.name}, {"partitions", std::move(partitions)}});
  }
  for (const Decision& decision : decisions) {
    report["decisions"].push_back({{"kind", decision.kind},
                                   {"topic", decision.topic},
                                   {"sources", decision.sources},
                                   {"message", decision.message}});
  }
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace npuc
