#include <nlohmann/json.hpp>

#include "api/compiler/compile_report.h"
#include "api/compiler/quantize_report.h"

namespace npuc {

namespace {

using Json = nlohmann::ordered_json;

std::string with_decisions(Json report, const std::vector<Decision>& decisions) {
  report["decisions"] = Json::array();
  for (const Decision& decision : decisions) {
    report["decisions"].push_back({{"kind", decision.kind},
                                   {"topic", decision.topic},
                                   {"sources", decision.sources},
                                   {"message", decision.message}});
  }
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string quantize_report_json(const QuantizeSummary& summary, const std::vector<Decision>& decisions) {
  Json report = {{"target", summary.target},
                 {"scheme", summary.scheme},
                 {"samples", summary.samples},
                 {"sqnr_db", summary.sqnr_db ? Json(*summary.sqnr_db) : Json()},
                 {"held_out_samples", summary.is_held_out ? summary.scored_samples : 0},
                 {"meets_target", summary.target_sqnr ? Json(summary.meets_target()) : Json()},
                 {"multiply_adds", summary.multiply_adds},
                 {"widened", Json::array()}};
  for (const LayerScheme& layer : summary.widened)
    report["widened"].push_back({{"glob", layer.glob}, {"scheme", layer.scheme}});
  return with_decisions(std::move(report), decisions);
}

std::string compile_report_json(const Program& program, const std::vector<Decision>& decisions) {
  Json report = {{"target", program.target}, {"graphs", Json::array()}};
  for (const auto& [lowered, shipped] : program.entries) {
    Json partitions = Json::array();
    for (const Partition& partition : lowered.partitions) {
      partitions.push_back({{"device", to_string(partition.device)}, {"op_count", partition.nodes.size()}});
    }
    report["graphs"].push_back({{"name", lowered.graph.name}, {"partitions", std::move(partitions)}});
  }
  return with_decisions(std::move(report), decisions);
}

}  // namespace npuc
