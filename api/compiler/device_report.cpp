#include <nlohmann/json.hpp>

#include "core/support/text.h"
#include "npuc/device.h"
#include "validate/findings.h"

namespace npuc {
namespace {

std::string check_text(const DeviceModel& model) {
  if (model.samples == 0) return "Not checked in Qualcomm's simulator\n";
  const int64_t mends = std::ranges::count(model.compilation.decisions(), "mend", &Decision::kind);
  std::string text = fmt::format("Checked in Qualcomm's simulator on {}", count_of(model.samples, "sample"));
  text += model.sqnr_db ? fmt::format(": {} against the host", validation::format_db(*model.sqnr_db)) : ", in pieces";
  if (mends > 0) text += ", after " + count_of(mends, "mend");
  if (model.repeated_ops > 0) text += fmt::format("; {} only through alike ones", count_of(model.repeated_ops, "op"));
  if (!model.unchecked.empty()) text += "\nUnchecked, for want of time: " + quote_list(model.unchecked);
  return text + "\n";
}

}  // namespace

std::string DeviceModel::to_text() const {
  return fmt::format("{}: {} for {}; on the CPU: {}\n{}", printable(join(paths)), count_of(contexts, "HTP context"),
                     soc, cpu_nodes.empty() ? "nothing" : printable(join(cpu_nodes)), check_text(*this));
}

std::string DeviceModel::to_json() const {
  using Json = nlohmann::ordered_json;
  Json report = Json::parse(compilation.to_json());
  report["device"] = {{"paths", paths},
                      {"contexts", contexts},
                      {"cpu_nodes", cpu_nodes},
                      {"samples", samples},
                      {"sqnr_db", sqnr_db ? Json(*sqnr_db) : Json()},
                      {"repeated_ops", repeated_ops},
                      {"unchecked", unchecked}};
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace npuc
