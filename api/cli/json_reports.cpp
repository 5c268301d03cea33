#include "api/cli/json_reports.h"

#include <nlohmann/json.hpp>

namespace npuc::cli {

std::string with_member(const std::string& report, const std::string& key, const std::string& member) {
  nlohmann::ordered_json whole = nlohmann::ordered_json::parse(report);
  whole[key] = nlohmann::ordered_json::parse(member);
  return whole.dump(2, ' ', true) + "\n";
}

}  // namespace npuc::cli
