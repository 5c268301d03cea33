#pragma once

#include <string>

#include "validate/findings.h"

namespace npuc::validation {

// The verdict, the outputs, and the worst layers or all.
std::string to_text(const Findings& findings, bool every_layer);

std::string to_json(const Findings& findings);

// An HTML fragment for a page's body, with its own script.
std::string to_html(const Findings& findings);

}  // namespace npuc::validation
