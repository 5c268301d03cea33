#pragma once

#include <string>

#include "validate/findings.h"

namespace npuc::validation {

// The verdict, the outputs, and the worst layers or all.
std::string to_text(const Findings& findings, bool every_layer);

std::string to_json(const Findings& findings);

// One page that needs no other file.
std::string to_html(const Findings& findings);

}  // namespace npuc::validation
