#pragma once

#include <string>

namespace npuc::cli {

// One JSON report with another inside it, under this key.
std::string with_member(const std::string& report, const std::string& key, const std::string& member);

}  // namespace npuc::cli
