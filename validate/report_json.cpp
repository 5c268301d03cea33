// Writes the JSON report, and the HTML report, which draws the same JSON.
#include <nlohmann/json.hpp>

#include "core/support/spelling.h"
#include "page_generated.h"
#include "validate/report.h"

namespace npuc::validation {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json extent_json(const Extent& extent) { return extent.is_empty() ? Json() : Json::array({extent.low, extent.high}); }

Json difference_json(const Difference& difference) {
  return {{"sqnr_db", difference.sqnr_db()}, {"cosine", difference.cosine()}, {"max_error", difference.max_error}};
}

Json output_json(const Findings& findings, const OutputFigures& output) {
  Json json = difference_json(output.difference);
  const LayerFigures* layer = output.layer ? &findings.layers[*output.layer] : nullptr;
  json["saturated"] = layer != nullptr ? layer->saturated() : 0.0;
  json["range_used"] = or_null(layer != nullptr ? layer->range_used() : std::nullopt);
  for (const auto& [key, number] : {std::pair("agreement", output.agreement),
                                    {"top1_agreement", output.top1_agreement},
                                    {"accuracy", output.accuracy},
                                    {"float_accuracy", output.float_accuracy},
                                    {"min_sqnr_db", output.min_sqnr_db}}) {
    if (number) json[key] = *number;
  }
  return json;
}

Json layer_json(const LayerFigures& layer) {
  return {{"tensor", layer.tensor},
          {"shape", layer.shape},
          {"op", layer.op},
          {"sources", layer.sources},
          {"dtype", layer.type},
          {"accumulated", difference_json(layer.sums.accumulated)},
          {"own", difference_json(layer.sums.own)},
          {"alone_sqnr_db", or_null(layer.alone_db)},
          {"saturated", layer.saturated()},
          {"range_used", or_null(layer.range_used())},
          {"float_range", extent_json(layer.sums.float_values.extent())},
          {"quantized_range", extent_json(layer.storage.range())}};
}

Json report_json(const Findings& findings) {
  Json report = {{"verdict", findings.verdict()},
                 {"passed", findings.has_thresholds() ? Json(findings.misses().empty()) : Json()},
                 {"samples", findings.samples},
                 {"outputs", Json::object()},
                 {"metrics", findings.metrics},
                 {"blame", Json::array()},
                 {"suggested_layers", Json::array()},
                 {"layers", Json::array()},
                 {"unmatched", {{"quantized", findings.only_quantized}, {"float", findings.only_float}}},
                 {"warnings", findings.warnings}};
  for (const OutputFigures& output : findings.outputs) report["outputs"][output.name] = output_json(findings, output);
  for (const Culprit& culprit : findings.blame) {
    const LayerFigures& layer = findings.layers[culprit.layer];
    report["blame"].push_back({{"tensor", layer.tensor},
                               {"sources", layer.sources},
                               {"cause", to_string(culprit.cause)},
                               {"evidence", culprit.evidence},
                               {"advice", culprit.advice},
                               {"layer", culprit.layer}});
  }
  for (const Remedy& remedy : findings.remedies) {
    report["suggested_layers"].push_back({{"glob", remedy.glob}, {"scheme", remedy.scheme}});
  }
  for (const LayerFigures& layer : findings.layers) report["layers"].push_back(layer_json(layer));
  return report;
}

// Without the empty bins at either end.
Json histogram_json(const Distribution& values) {
  std::span<const int64_t> bins = values.bins();
  int64_t first = -Distribution::kBins / 2;
  for (; !bins.empty() && bins.front() == 0; ++first) bins = bins.subspan(1);
  while (!bins.empty() && bins.back() == 0) bins = bins.first(bins.size() - 1);
  return {{"start", static_cast<double>(first) * values.bin_width()},
          {"width", values.bin_width()},
          {"counts", std::vector(bins.begin(), bins.end())}};
}

// ASCII only, so that no name can reach a terminal as a control code.
std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', true, Json::error_handler_t::replace); }

}  // namespace

std::string to_json(const Findings& findings) { return dump(report_json(findings), 2) + "\n"; }

std::string to_html(const Findings& findings) {
  Json report = report_json(findings);
  for (size_t index = 0; index < findings.layers.size(); ++index) {
    report["layers"][index]["histogram"] = histogram_json(findings.layers[index].sums.float_values);
  }
  report["remedy"] = {{"command", spelled::command("quantize")}, {"option", findings.remedy_option(false)}};

  std::string data;  // '<' is escaped, so that the data cannot close its <script> element.
  for (const char c : dump(report, -1)) data += c == '<' ? std::string("\\u003c") : std::string(1, c);
  constexpr std::string_view kPlace = "/*DATA*/";
  std::string page = kPage;
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace npuc::validation
